"""Opening a model file."""

from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from plainnet.estimators.base import Estimator
from plainnet.estimators.blend import BlendClassifier, BlendRegressor
from plainnet.estimators.linear import (
    LinearEstimator,
    LinearRegression,
    LogisticRegression,
    SoftmaxRegression,
)
from plainnet.estimators.mlp import MLPClassifier, MLPRegressor
from plainnet.model.file import FORECASTER, OpenedFile
from plainnet.support.errors import require

_ESTIMATORS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        MLPClassifier,
        MLPRegressor,
        BlendClassifier,
        BlendRegressor,
        LinearRegression,
        LogisticRegression,
        SoftmaxRegression,
    )
}


def load(path: str | PathLike[str], *, download: bool = False) -> Any:
    """Open a file written by an estimator's `save`, as a fitted estimator of the same class.

    The file is checked whole, and no code from it is run.

    Parameters
    ----------
    path : str or path
    download : bool, default=False
        Fetch the model's pretrained encoder from the Hugging Face Hub now, if it is not on this machine.
        Without this, neither opening the model nor using it makes any request.
    """
    file = OpenedFile(Path(path))
    if file.estimator == FORECASTER:
        from plainnet.estimators.forecaster import Forecaster

        return Forecaster._from_file(file)
    return _estimator_of(file, download)


def load_estimator(path: Path) -> Any:
    """As `load`, for a job that needs a model of rows. A forecaster is refused."""
    return _estimator_of(OpenedFile(path), download=False)


def _estimator_of(file: OpenedFile, download: bool) -> Any:
    path, name, parameters, model = file.path, file.estimator, file.parameters, file.ensemble(download)
    require(name in _ESTIMATORS, f"{path} holds a {name!r}, which this plainnet does not have.")
    estimator = _ESTIMATORS[name]()
    require(
        parameters.keys() <= estimator.get_params().keys(),
        f"{path} has settings that this plainnet does not know. Upgrade plainnet to open it.",
    )
    require(
        is_classifier(estimator) != model.target.is_regression
        and isinstance(estimator, LinearEstimator) == bool(model.record.linear),
        f"{path} holds a model that is no {name}.",
    )
    estimator.set_params(**parameters).model_ = model
    return estimator
