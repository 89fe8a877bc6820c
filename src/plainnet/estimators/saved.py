"""What a model file holds, checked, for jobs that need no estimator and so no scikit-learn."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from plainnet.model.ensemble import Ensemble
from plainnet.model.file import OpenedFile
from plainnet.model.record import TrainingRecord
from plainnet.parameters.declaring import Parameters, declared
from plainnet.parameters.table import BY_MODEL, Linear, Regression
from plainnet.support.errors import require

_KINDS = {kind.estimator_name: kind for kinds in BY_MODEL.values() for kind in kinds}


@dataclass(frozen=True)
class SavedModel:
    """A model of rows, and the parameters that it was fitted with."""

    parameters: Parameters
    model: Ensemble

    @classmethod
    def of(cls, file: OpenedFile, download: bool = False) -> Self:
        """A forecaster is refused. `download` also fetches a missing encoder."""
        path, name, model = file.path, file.estimator, file.ensemble(download)
        require(name in _KINDS, f"{path} holds a {name!r}, which this plainnet does not have.")
        kind = _KINDS[name]
        require(
            file.parameters.keys() <= declared(kind).keys(),
            f"{path} has settings that this plainnet does not know. Upgrade plainnet to open it.",
        )
        require(
            issubclass(kind, Regression) == model.target.is_regression
            and issubclass(kind, Linear) == bool(model.record.linear),
            f"{path} holds a model that is no {name}.",
        )
        return cls(kind(**file.parameters), model)


def candidates_frame(record: TrainingRecord) -> pl.DataFrame:
    """A row for each setting that was tried."""
    schema = {"name": pl.String, "loss": pl.Float64, "weight": pl.Float64, "seconds": pl.Float64}
    rows = [[getattr(candidate, name) for name in schema] for candidate in record.candidates]
    return pl.DataFrame(rows, schema, orient="row")
