"""Opening a model file."""

from os import PathLike
from pathlib import Path
from typing import Any

from plainnet.estimators.base import Estimator
from plainnet.estimators.blend import BlendClassifier, BlendRegressor
from plainnet.estimators.linear import (
    LinearRegression,
    LogisticRegression,
    SoftmaxRegression,
)
from plainnet.estimators.mlp import MLPClassifier, MLPRegressor
from plainnet.estimators.saved import SavedModel
from plainnet.model.file import FORECASTER, OpenedFile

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
    saved = SavedModel.of(file, download)
    estimator = _ESTIMATORS[file.estimator](**file.parameters)
    estimator.model_ = saved.model
    return estimator
