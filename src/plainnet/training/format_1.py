"""The migration of checkpoints of format 1.

It is frozen: the stored checkpoints in the tests hold it as it is.

Format 1 had a file for each run, with its weights, its settings, and a hash of its encoded rows. It stored no
stages, so they are made again here by the rules of the release that wrote it, and checked against that hash.
Where one of those rules is still today's, today's function is called. Before changing such a function, copy
it here.

Two releases wrote this format, and the settings' `revision` tells them apart. In revision 1, copies of a row
could be parted, weights set no scale, no column was ranked or read as codes, and the candidates had one seed
and were not averaged.
"""

import ast
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from scipy.sparse import issparse

from plainnet.columns.categories import as_text, count_levels, read_levels
from plainnet.datasets.census import Census
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows, Fold, Folds, in_arc
from plainnet.datasets.reader import chosen_types
from plainnet.datasets.resampling import member_folds, splitter_folds, testing_fold
from plainnet.datasets.scanned import ScannedRows, scanned_rows
from plainnet.datasets.survey import survey
from plainnet.datasets.units import Units
from plainnet.encoders.base import Encodings
from plainnet.encoders.plan import Plan, fit_columns, with_derived
from plainnet.encoders.rows import Examples
from plainnet.encoders.series.earlier import earlier_encoders
from plainnet.encoders.sparse import SparseEncoder
from plainnet.io.frames import simplified
from plainnet.model.container import StoredDocument
from plainnet.model.record import with_tuples
from plainnet.support.errors import warn
from plainnet.support.seeds import row_draws
from plainnet.support.wording import either, option
from plainnet.training.candidate import Candidate
from plainnet.training.choices import Choices
from plainnet.training.features import Features, Layout, Preparation, sample_of
from plainnet.training.network_choices import NetworkChoices
from plainnet.training.networks.spec import NetworkSpec
from plainnet.training.outcomes import TrainingOutcomes
from plainnet.training.recipe import Holdout, Recipe
from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import changed, flat
from plainnet.training.stages import OTHER_VALUES, OtherFit, Request, Stages, TestRows, other_rows
from plainnet.training.targets import fit_target, scaled_by_weights
from plainnet.training.task import Task, weigh_classes

# With any of these set, there was only one candidate.
_HOW_TO_TRAIN = {
    "optimizer",
    "learning_rate",
    "weight_decay",
    "dropout",
    "schedule",
    "batch_size",
    "epochs",
    "patience",
}


@dataclass(frozen=True)
class TestRowsByNumber(Folds):
    """A stream's test rows. Each row has a random draw, and is held out if that is under `fraction`."""

    kind = "format 1 test rows"
    fraction: float
    seed: int
    units: Units = field(default_factory=Units)

    def __len__(self) -> int:
        return 1

    def positions(self, data: Dataset) -> np.ndarray:
        numbers, draws = data.row_ids, np.empty(data.table.length)
        # A sample's rows are far apart. Drawing for about a million row numbers at a time bounds the memory.
        blocks = numbers // 2**20
        for block in np.unique(blocks).tolist():
            inside = blocks == block
            first, last = int(numbers[inside].min()), int(numbers[inside].max())
            draws[inside] = self.draws(first, last + 1 - first)[numbers[inside] - first]
        return draws

    def draws(self, first_row: int, count: int) -> np.ndarray:
        return row_draws([self.seed, 0], first_row, count)

    def split(self, positions: np.ndarray) -> list[Fold]:
        return [Fold.holding_out(positions < self.fraction)]


@dataclass(frozen=True)
class FoldsByPlaceInShard(Folds):
    """A stream's folds: multiples of the golden ratio spread each shard's rows round the circle."""

    kind = "format 1 shard folds"
    count: int
    fraction: float
    units: Units = field(default_factory=Units)

    def __len__(self) -> int:
        return self.count

    def positions(self, data: Dataset) -> np.ndarray:
        return np.zeros(data.table.length)

    def split(self, positions: np.ndarray) -> list[Fold]:
        turns = np.arange(len(positions)) * ((5**0.5 - 1) / 2)
        arcs = (
            in_arc(turns - np.floor(turns), member * self.fraction, self.fraction)
            for member in range(self.count)
        )
        return [Fold.holding_out(arc & ~arc.all()) for arc in arcs]


@dataclass(frozen=True)
class _Identity:
    """What a run's file says of the fit that it belongs to."""

    settings: dict[str, Any]
    seed: int
    rows: int
    fingerprint: str
    choices: str = ""  # the user's, as Python wrote (recipe, effort, settings); empty in revision 1

    @property
    def flat_settings(self) -> dict[str, Any]:
        encodings = self.settings["encodings"]
        renamed = {f"{kind}_encoding": encodings[kind] for kind in ("numeric", "categorical", "text")}
        extra = {
            "auxiliary": self.settings.get("companion", False),
            "mixed_precision": self.settings["recipe"] == "auto",
        }
        return {
            name: with_tuples(value) for name, value in (self.settings | encodings | renamed | extra).items()
        }


@dataclass(frozen=True)
class Begun:
    """The candidates' runs that a folder of format 1 holds, by their position in the recipe."""

    runs: dict[int, _Identity]

    @classmethod
    def read(cls, files: Mapping[Path, StoredDocument]) -> "Begun":
        positions = {int(path.stem.rpartition("-")[2]) - 1: file for path, file in files.items()}
        return cls(
            {
                at: positions[at].convert(positions[at].fields["identity"], _Identity)
                for at in sorted(positions)
            }
        )

    @property
    def _first(self) -> _Identity:
        return next(iter(self.runs.values()))

    @property
    def _revision(self) -> int:
        return int(self._first.settings["encodings"].get("revision", 1))

    @property
    def _seed(self) -> int:
        return self._first.seed - (min(self.runs) if self._revision > 1 else 0)

    def was_loaded(self, has_keys: bool) -> bool:
        """Groups and time order made a command load its data, however large."""
        return has_keys

    def testing_fold(self, data: Dataset, fraction: float, seed: int) -> Folds:
        if data.stream:
            _warn_of_parted_copies(data)
            return TestRowsByNumber(fraction, seed)
        return testing_fold(data, fraction, seed, None if self._revision > 1 else Units.declared(data))

    def stages(
        self,
        request: Request,
        data: Dataset,
        choices: Choices,
        validation: Dataset | None,
        test_rows: TestRows | None,
    ) -> Stages:
        """The stages that the runs were trained under. Raises `OtherFit` if they are not of this request."""
        choices = replace(cast(NetworkChoices, choices), seed=self._seed)
        self._check_choices(request, choices)
        if data.stream:
            data = _as_surveyed_then(data, cast(TestRowsByNumber | None, test_rows and test_rows.fold))
        task = self._task(data, choices, validation)
        data = task.observations(data)
        if self._first.rows != data.rows:
            raise OtherFit(other_rows(self._first.rows, data.rows))
        recipe = self._recipe(data, task, choices, validation)
        folds = self._folds(data, recipe, choices, validation)
        layout = self._layout(data, task, recipe, folds)
        if self._first.fingerprint != _fingerprint(
            data, task, recipe, folds, layout, validation, self._first
        ):
            typing = either("column_types", "--numeric or --categorical")
            raise OtherFit(
                f"{OTHER_VALUES}. An earlier release made it, and may have used a column that is now ignored "
                f"or typed otherwise. If so, give that column its earlier type with {typing}"
            )
        return Stages(request, task, recipe, folds, layout)

    def _check_choices(self, request: Request, choices: NetworkChoices) -> None:
        """What the file does not name, such as the loss or the class weights, is left to the hash."""
        settings = self._first.flat_settings
        if self._first.choices:
            recipe, effort, given = ast.literal_eval(self._first.choices)
            then = {"recipe": recipe, "effort": effort, **dict(given)}
            named = {*choices.settings, "pretrained", "quantiles"}
        else:
            then = {name: settings.get(name, value) for name, value in choices.settings.items()}
            then["recipe"], named = settings["recipe"], set()
            if choices.settings.get("batch_size", 0) >= settings["batch_size"] == self._first.rows:
                del then["batch_size"]  # which was cut to the number of rows
        written = {name: text for name, text in request.choices.items() if name not in named}
        written |= {name: repr(value) for name, value in then.items()}
        if reason := replace(request, choices=written, seed=self._seed).difference(request, settings):
            raise OtherFit(reason)

    def _task(self, data: Dataset, choices: NetworkChoices, validation: Dataset | None) -> Task:
        if self._revision > 1 and not data.stream:
            return choices.task(_without_times(data), validation)
        target = fit_target(replace(data, stream=None), choices.recipe_name == "auto", choices.target)
        if self._revision > 1 and target.center is not None and choices.target.loss is None:
            target = scaled_by_weights(target, data)
        return Task(target, weigh_classes(choices.target.class_weight, target, data))

    def _recipe(
        self, data: Dataset, task: Task, choices: NetworkChoices, validation: Dataset | None
    ) -> Recipe:
        """The runs' own settings, and after those any candidates that were still to come."""
        settings, is_latest = self._first.flat_settings, self._revision > 1
        begun = {
            at: changed(NetworkSpec.from_record(run.flat_settings), {"seed": run.seed})
            for at, run in self.runs.items()
        }
        holdout = changed(Holdout(), settings)
        in_memory, only_judges = not data.stream, bool(holdout.final_members)
        preparation = Preparation(
            changed(Encodings(rank_crowded=is_latest), settings),
            member_features=is_latest and in_memory and not only_judges,
            unaccented_copies=in_memory and settings.get("unaccented_copies", False),
            texts_as_new=only_judges,
        )
        as_released = replace(_WithSteadyPortfolio(**vars(choices)), additive=False)
        today = as_released.recipe(_without_times(data), task, validation)
        recipe = self._with_the_rest(begun, today, choices, data)
        return replace(
            recipe,
            preparation=preparation,
            holdout=holdout,
            keeps_best_only=not is_latest or "members" in choices.settings,
            refits=only_judges or (is_latest and settings["recipe"] == "auto" and data.times is not None),
        )

    def _with_the_rest(
        self, begun: Mapping[int, Candidate], today: Recipe, choices: NetworkChoices, data: Dataset
    ) -> Recipe:
        """Today's recipe if it has the same candidates as far as they had begun. Otherwise only those."""
        had_one = bool(_HOW_TO_TRAIN & choices.settings.keys())
        lists = [today.candidates, *([today.if_noisy.candidates] if today.if_noisy else [])]
        if not had_one and any(
            all(at < len(planned) and planned[at].name == candidate.name for at, candidate in begun.items())
            for planned in lists
        ):
            return today.with_lists(
                lambda planned: [begun.get(at, candidate) for at, candidate in enumerate(planned)]
            )
        candidates = list(begun.values())
        is_plain_table = today.if_noisy and not data.table.texts
        was_a_pair = is_plain_table and not had_one and choices.effort != "quick" and data.rows < 10_000
        if was_a_pair and len(candidates) == 1:
            sharp = _sharp_partner(candidates[0], data, self._revision)
            candidates.append(
                sharp.with_user_settings({k: v for k, v in choices.settings.items() if k != "monotonic"})
            )
        return replace(today, candidates=tuple(candidates), if_noisy=None)

    def _folds(
        self, data: Dataset, recipe: Recipe, choices: NetworkChoices, validation: Dataset | None
    ) -> Folds:
        members, fraction = recipe.holdout.members, recipe.holdout.validation_fraction
        if data.stream:
            return FoldsByPlaceInShard(members, fraction)
        finds_copies = self._revision > 1 and (fraction or choices.cv is not None)
        units = Units.of(data) if finds_copies else Units.declared(data)
        if choices.cv is not None:
            return splitter_folds(data, choices.cv, choices.settings.get("members"), units)
        return (
            AllRows(members, units)
            if validation
            else member_folds(data, members, fraction, self._seed, units)
        )

    def _layout(self, data: Dataset, task: Task, recipe: Recipe, folds: Folds) -> Layout:
        encodings = recipe.preparation.encodings
        sample = sample_of(
            data, replace(task, class_weights=None) if data.stream else task, folds, self._seed
        )
        sample = replace(sample, private=False)
        if self._revision > 1:
            plan, rows = fit_columns(sample, encodings)
        else:
            plan, rows = fit_columns(
                replace(sample, weights=None), replace(encodings, level_statistics=False)
            )
        for sparse in plan.of_type(SparseEncoder):  # which had no log scale
            plan = plan.with_encoder(sparse, replace(sparse, logs=None))
        outcomes = TrainingOutcomes(data, task, folds, plan, rows.codes, self._seed)
        sample = replace(sample, outcomes=outcomes, code_columns=plan.code_columns)
        plan = with_derived(plan, sample, encodings)
        if self._revision > 1:
            plan = replace(plan, encoders=(*plan.encoders, *earlier_encoders(sample, encodings)))
        return Layout(plan, _count_shards(data, plan, task) if data.stream else 1)


class _WithSteadyPortfolio(NetworkChoices):
    """Every table had the candidates that only rows in time order have now."""

    def problem(self, data: Dataset, task: Task, validation: Dataset | None) -> Problem:
        return replace(super().problem(data, task, validation), in_time_order=True)


def _without_times(data: Dataset) -> Dataset:
    """Rows in time order had the task and the recipe of any table."""
    return data if data.times is None else replace(data, keys=None)


def _warn_of_parted_copies(data: Dataset) -> None:
    units = Units.of(data).numbers(data)
    if units.max() + 1 < 0.98 * len(units):
        warn(
            "Many rows are copies of others, and this checkpoint's run has already trained on copies of its "
            "test rows, so the scores will be too good. "
            f"For true ones, give {option('checkpoint')} an empty folder."
        )


def _sharp_partner(smooth: Candidate, data: Dataset, revision: int) -> Candidate:
    """The second of the two AdamW networks that a table of under 10,000 rows could get."""
    rows, table, settings = data.rows, data.table, flat(smooth)
    # Both had wider layers for many columns or outputs. Otherwise the first had 96 units, and this one 64.
    layers = tuple(64 if units == 96 else units for units in settings["hidden_layer_sizes"])
    return changed(
        smooth,
        {
            "name": "sharp" if revision > 1 else smooth.name,
            "seed": smooth.seed + (revision > 1),
            "hidden_layer_sizes": layers,
            "dropout": (0.05,),
            "learning_rate": 0.014 if len(table.numbers) <= 256 else 0.004,
            "weight_decay": 0.15,
            "batch_size": min(rows, 256 if rows >= 2_000 else 64 if rows >= 200 else 16),
            "epochs": max(4, min(80 if rows >= 2_000 else 50, round(4600 / rows**0.5))),
            "keep_best": False,
            "category_dropout": 0.05,
            "bin_rate": 0.6,
        },
    )


@dataclass(frozen=True)
class _Resurveyed(ScannedRows):
    """A stream with the levels that its old survey listed, and that survey's count of its rows."""

    counted: Census = field(default_factory=lambda: Census(0))
    surveyed_rows: int = 0  # with those that have no usable target

    @property
    def census(self) -> Census:
        return self.counted


def _as_surveyed_then(data: Dataset, test_rows: TestRowsByNumber | None) -> Dataset:
    """The stream with the sample and levels of its old survey, which saw only the training rows."""
    stream = scanned_rows(data)
    source, schema = stream.source, data.table.schema
    declared = chosen_types(source.scan.choices, source.scan.names())
    values = {name: pl.Series(dtype=pl.String) for name in schema.names("category")}

    def training_chunks(convert: Callable[[pl.DataFrame, int], Any]) -> Iterator[Any]:
        rows_read, rows_kept = 0, 0
        for whole in source.scan.stream.chunks():
            chunk = whole
            if test_rows:
                chunk = whole.filter(test_rows.draws(rows_read, whole.height) >= test_rows.fraction)
            if chunk.height:
                _list_values(values, chunk, declared)
                yield convert(chunk, rows_kept)
            rows_read, rows_kept = rows_read + whole.height, rows_kept + chunk.height

    drawn = survey(training_chunks, source.seed, data.target_names[0])
    columns = {column.name: column for column in schema.columns}
    levels = {name: count_levels(read_levels(cells, columns[name])) for name, cells in values.items()}
    counted = replace(data.census, levels=levels)
    resurveyed = _Resurveyed(
        source, stream.sampled_share, stream.surveyed, stream.filters, counted, drawn.rows
    )
    return replace(source.read(drawn.sample, drawn.row_numbers)[0], stream=resurveyed)


def _list_values(values: dict[str, pl.Series], chunk: pl.DataFrame, declared: Mapping[str, str]) -> None:
    """Add the chunk's distinct cells to those of each column.

    One with too many, or of numbers, is dropped.
    """
    for name in list(values):
        cells = chunk.get_column(name)
        is_wordy = (
            cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
            or declared.get(name) == "category"
        )
        values[name] = pl.concat([values[name], as_text(simplified(cells.unique())).alias("")]).unique()
        if (
            not is_wordy
            or len(values[name]) > 50_000
            or values[name].estimated_size() > 128 * 2**20 / chunk.width
        ):
            del values[name]


def _count_shards(data: Dataset, plan: Plan, task: Task) -> int:
    stream = cast(_Resurveyed, data.stream)
    rows = plan.encode(data.table.take(np.arange(min(1000, data.table.length))))
    size = sum(part.nnz * 12 if issparse(part) else part.nbytes for part in rows.parts.values())
    shard_rows = 32 * 2**20 // (size // rows.length + 64 + 8 * task.target.outputs)
    if stream.chunk_rows:
        shard_rows = min(shard_rows, max(stream.chunk_rows, stream.surveyed_rows // 256))
    return -(-stream.surveyed_rows // max(shard_rows, 100))


def _fingerprint(
    data: Dataset,
    task: Task,
    recipe: Recipe,
    folds: Folds,
    layout: Layout,
    validation: Dataset | None,
    run: _Identity,
) -> str:
    """The hash of all that a run's members read."""
    late_weights = (
        task.class_weights if data.stream else None
    )  # a stream's were applied as each shard was read
    encoded_for = task if late_weights is None else replace(task, class_weights=None)
    features = Features.fit(data, encoded_for, folds, recipe.preparation, recipe.seed, validation, layout)
    features, digest = features.without(run.flat_settings.get("unread", ())), hashlib.sha256()
    for index in range(len(features.shards)):
        shard = features.read(index)
        examples, judged = shard.examples, shard.validation
        if late_weights is not None:
            factors = late_weights / (late_weights @ data.census.class_shares(task.target.classes))
            weights = factors.astype(np.float32)[examples.targets[:, 0].astype(np.int64)]
            examples = replace(
                examples, weights=weights if examples.weights is None else weights * examples.weights
            )
        if judged and recipe.preparation.texts_as_new:  # which had none of the unaccented copies
            had_weights = task.class_weights is not None or data.weights is not None
            real_rows = slice(data.rows)
            own_weights = judged.weights[real_rows] if had_weights and judged.weights is not None else None
            judged = Examples(judged.rows.take(real_rows), judged.targets[real_rows], own_weights)
        arrays = [rows.astype(np.int64) for fold in shard.folds for rows in (fold.training, fold.validation)]
        for array in (*arrays, *_arrays_of(examples), *(_arrays_of(judged) if judged else ())):
            digest.update(f"{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    target = task.target
    return digest.hexdigest() + ("" if target.error in ("rmse", "log_loss") else repr(target.objective))


def _arrays_of(examples: Examples) -> list[np.ndarray]:
    rows = examples.rows
    arrays = [rows.numbers, rows.codes, rows.pixels, examples.targets, examples.weights]
    if rows.sparse is not None:
        arrays += [
            rows.sparse.indptr.astype(np.int64),
            rows.sparse.indices.astype(np.int32),
            rows.sparse.data,
        ]
    return [array for array in arrays if array is not None]
