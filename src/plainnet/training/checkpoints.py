"""A fit on disk, from which the same call carries on as if it had never stopped.

Its folder has a file with the stages before training, and one for each run that has begun. Since the stages
are stored, a later release finishes the fit without knowing the rules that made them.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

from plainnet.columns.identifiers import may_name_rows
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Folds
from plainnet.datasets.resampling import testing_fold
from plainnet.io.options import Settled
from plainnet.support.errors import InputError
from plainnet.support.files import PathLike, make_private_folder, remove_drafts
from plainnet.support.team import current_team
from plainnet.support.wording import either, option
from plainnet.training import format_1
from plainnet.training.choices import Choices
from plainnet.training.features import Layout
from plainnet.training.recipe import Recipe
from plainnet.training.run_files import RunFile, open_file, write_file
from plainnet.training.runs import RunFiles
from plainnet.training.stages import OtherFit, Request, Stages, TestRows
from plainnet.training.task import Task


@dataclass
class Checkpoint:
    """One fit's place in the user's folder. Without a folder, nothing is stored or found.

    Every process of a team calls its methods, and the first one reads and writes.
    """

    folder: Path | None
    name: str = "fit"  # a command may fit twice
    _request: Request | None = field(default=None, init=False)
    _test_rows: TestRows | None = field(default=None, init=False)

    @classmethod
    def at(cls, folder: PathLike | None) -> "Checkpoint":
        """The checkpoint that the parameter names, whose folder is made if need be."""
        if folder is None:
            return cls(None)
        path = Path(folder).expanduser()
        if current_team.get().rank == 0:
            make_private_folder(path)
        return cls(path)

    def was_loaded(self, has_keys: bool) -> bool:
        """Whether a fit has begun here on data in memory. `has_keys`: it is split by groups or by time."""
        stored = self._stored()
        if isinstance(stored, format_1.Begun):
            return stored.was_loaded(has_keys)
        return stored is not None and not stored.request.streamed

    def settled(self) -> Settled:
        """What a fit that has begun here made of its columns, so that its rows are read as they were then."""
        stored = self._stored()
        if not isinstance(stored, Stages):
            return Settled(finds_groups=stored is None, drops_ids=stored is None)
        features = tuple(
            (column.name, column.type) for column in stored.layout.plan.schema.used if may_name_rows(column)
        )
        return Settled(features, finds_groups=stored.folds.units.by == "group")

    def testing_fold(self, data: Dataset, fraction: float, seed: int) -> Folds:
        """As `resampling.testing_fold`, but a fit that has begun keeps the test rows that it began with."""
        stored, asked = self._stored(), (fraction, seed, data.table.length)
        kept = stored.test_rows if isinstance(stored, Stages) else None
        if isinstance(stored, format_1.Begun):
            fold = stored.testing_fold(data, fraction, seed)
        elif kept and (kept.fraction, kept.seed, kept.sampled_rows) == asked:
            fold = kept.fold
        else:
            fold = testing_fold(data, fraction, seed)
        self._test_rows = TestRows(*asked, fold)
        return fold

    def resume(self, data: Dataset, choices: Choices, validation: Dataset | None) -> Stages | None:
        """The stored stages of this very fit, or None if it has not begun. Another fit's are refused."""
        team = current_team.get()
        if self.folder is None and team.size == 1:
            return None
        request = self._request = Request.of(data, choices, validation)
        team.check_agreement(request, Request.difference)
        try:
            stored = self._stored()
            if isinstance(stored, format_1.Begun):
                return stored.stages(request, data, choices, validation, self._test_rows)
            if stored and (
                reason := stored.request.difference(request, stored.recipe.settings_of(stored.recipe.first))
            ):
                raise OtherFit(reason)
        except OtherFit as reason:
            raise InputError(
                f"The checkpoint in {self.folder} was made with {reason}. "
                f"Repeat its {either('call', 'command')} exactly, "
                f"or give {option('checkpoint')} an empty folder to start afresh."
            ) from None
        return stored

    def run_files(self, task: Task, recipe: Recipe, folds: Folds, layout: Layout) -> RunFiles:
        """The runs' files. These stages are written just before the first of them, unless they are there."""
        if self.folder is None or self._request is None:
            return lambda run: None
        stages = Stages(
            replace(self._request, seed=recipe.seed), task, recipe, folds, layout, self._test_rows
        )

        def write_stages() -> None:
            if not self._path().exists():
                write_file(self._path(), stages)

        return lambda run: RunFile(self._path(f"-{run}"), write_stages)

    def _path(self, suffix: str = "") -> Path:
        return Path(self.folder or "", f"{self.name}{suffix}.checkpoint")

    def _stored(self) -> "Stages | format_1.Begun | None":
        return None if self.folder is None else current_team.get().on_first(self._read)

    def _read(self) -> "Stages | format_1.Begun | None":
        path = self._path()
        remove_drafts(path)
        if path.exists():
            stored = open_file(path)
            return stored.convert(stored.fields, Stages)
        runs = {
            run_path: open_file(run_path) for run_path in path.parent.glob(f"{self.name}-[0-9]*.checkpoint")
        }
        if any(file.version > 1 for file in runs.values()):
            raise InputError(
                f"The checkpoint in {self.folder} lacks its file {path.name}. Put that back, or give "
                f"{option('checkpoint')} an empty folder to start afresh."
            )
        return format_1.Begun.read(runs) if runs else None
