"""From an estimator's parameters to a fit and a file. Python and the command line both come this way."""

import time
from collections.abc import Callable
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import Any

from plainnet.datasets.dataset import Dataset
from plainnet.model.ensemble import Ensemble
from plainnet.model.file import write_model
from plainnet.parameters.declaring import Parameters, declared
from plainnet.parameters.table import Linear, Perceptron
from plainnet.pretrained.features import encoding_job
from plainnet.support.devices import thread_count
from plainnet.support.errors import require, warn
from plainnet.support.extras import require_extra
from plainnet.support.files import PathLike
from plainnet.support.seeds import draw_seed
from plainnet.support.wording import option
from plainnet.training.checkpoints import Checkpoint
from plainnet.training.choices import Choices
from plainnet.training.fitting import Fit, fit
from plainnet.training.linear.spec import LinearSpec
from plainnet.training.linear_choices import LinearChoices
from plainnet.training.network_choices import NetworkChoices
from plainnet.training.recipes.problem import textbook_network
from plainnet.training.runtime import Runtime
from plainnet.training.targets import TargetOptions

RowReader = Callable[[], tuple[Dataset, Dataset | None]]  # gives the training rows, and any validation rows

_TEXTBOOK = textbook_network()
# The parameters that replace a setting of a recipe's. Two of its settings are choices in their own right.
_RECIPE_SETTINGS = {*_TEXTBOOK.settings_of(_TEXTBOOK.first), "most_epochs"} - {"recipe", "pretrained"}


def choices_of(parameters: Parameters) -> Choices:
    """What the parameters ask of the model. This is where a value that cannot be used is refused."""
    given = parameters._checked()
    target = TargetOptions(**_those_for(TargetOptions, given))
    random_state = given.get("random_state")
    if isinstance(parameters, Linear):
        return _linear_choices(given, target)
    is_blend = not isinstance(parameters, Perceptron)
    if is_blend:
        require_extra("blend", "lightgbm")
    cv = given.get("cv")
    is_iterator = not (isinstance(cv, Integral | str | None) or hasattr(cv, "split")) and hasattr(
        cv, "__iter__"
    )
    return NetworkChoices(
        target=target,
        seed=None if random_state is None else draw_seed(random_state),
        recipe_name=given.get("recipe", "auto"),
        effort=given["effort"],
        blend=is_blend,
        additive=given.get("recipe") == "auto" and given.get("hidden_layer_sizes") == (),
        pretrained=given.get("pretrained"),
        cv=list(cv) if is_iterator else cv,  # type: ignore[arg-type]
        settings={name: value for name, value in given.items() if name in _RECIPE_SETTINGS},
    )


def _linear_choices(given: dict[str, Any], target: TargetOptions) -> LinearChoices:
    penalty = given["alpha"] if "alpha" in given else given["C"]
    strength = None if penalty == "auto" else penalty if "alpha" in given else 0.5 / penalty
    solver = given.get("solver", "auto")
    seed = 0 if solver == "auto" else draw_seed(given.get("random_state"))  # only a descent shuffles
    spec = LinearSpec(
        strength, given["l1_ratio"], given["fit_intercept"], solver, given["standard_errors"], seed=seed
    )
    return LinearChoices(target=target, spec=spec, text_encoding=given["text_encoding"])


def runtime_of(parameters: Parameters) -> Runtime:
    given = parameters._checked()
    return Runtime(threads=thread_count(given.get("n_jobs")), **_those_for(Runtime, given))


def checkpoint_of(parameters: Parameters) -> Checkpoint:
    return Checkpoint.at(parameters._checked().get("checkpoint"))


def _those_for(record: type, given: dict[str, Any]) -> dict[str, Any]:
    """The parameters that have the name of one of the record's fields."""
    return {field.name: given[field.name] for field in fields(record) if field.name in given}


def fit_by(parameters: Parameters, read: RowReader, runtime: Runtime, checkpoint: Checkpoint) -> Fit:
    """Check the parameters, then read the rows and fit. Any time limit covers the reading too."""
    start, choices, runtime = time.monotonic(), choices_of(parameters), runtime.started()
    limit = runtime.time_limit
    require(
        limit is None or checkpoint.folder is None,
        f"{option('time_limit')} makes a run depend on the clock, so it cannot be resumed from "
        f"{option('checkpoint')}.",
    )
    with encoding_job(getattr(parameters, "n_jobs", None), keep=True):
        data, validation = read()
        fitted = fit(data, choices, runtime, validation, checkpoint)
    warn_if_late(time.monotonic() - start, limit)
    return fitted


def warn_if_late(seconds: float, limit: float | None) -> None:
    """`seconds` is how long a fit took."""
    if limit is not None and seconds > 1.1 * limit:
        warn(
            f"The fit took {seconds:.2g} s, more than {option('time_limit', limit)}, and the model may be "
            "poorly trained. Reading, encoding and compiling cannot be cut short, so allow more time."
        )


def save_model(path: PathLike, parameters: Parameters, model: Ensemble) -> None:
    """Write the file that `plainnet.load` opens. A user's subclass is saved as the class that it extends."""
    own_class: Any = next(kind for kind in type(parameters).__mro__ if "estimator_name" in vars(kind))
    values = {name: getattr(parameters, name) for name in sorted(declared(own_class)) if name != "checkpoint"}
    write_model(Path(path), own_class.estimator_name, values, model)
