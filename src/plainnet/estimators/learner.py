"""An estimator's parameters and its fit, apart from scikit-learn, whose import would double a small job."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.outliers import warn_of_odd_targets
from plainnet.engines.fused.predictor import fused_forward
from plainnet.estimators.parameters import number, one_of
from plainnet.evaluation.profile import with_summaries
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.file import write_model
from plainnet.model.objectives import LOSSES
from plainnet.pretrained.features import encoding_job
from plainnet.support.devices import thread_count
from plainnet.support.errors import require
from plainnet.support.wording import option
from plainnet.training.targets import TargetOptions, suggest_loss
from plainnet.training.thresholds import read_threshold

Reader = Callable[[], tuple[Dataset, Dataset | None]]  # gives the training rows, and any validation rows


class Learner:
    model_: Ensemble
    _carried: Any = None  # what `partial_fit` needs beside the model; pickled, but not saved

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_names(type(self))}

    @property
    def _model(self) -> Ensemble:
        return self.model_

    @property
    def _forward(self) -> Forward:
        return fused_forward(thread_count(getattr(self, "n_jobs", None)))

    def _encoding(self, keep: bool = False) -> AbstractContextManager[None]:
        return encoding_job(getattr(self, "n_jobs", None), keep)

    def _learn(self, read: Reader) -> Self:
        tables = []

        def read_and_check() -> tuple[Dataset, Dataset | None]:
            data, validation = read()
            tables.append(data.table)
            if not data.classification and getattr(self, "loss", None) in (None, "squared_error"):
                counted = data.y if data.weights is None else data.y[data.weights > 0]
                warn_of_odd_targets(counted.reshape(len(counted), -1), data.name)
            if not data.classification and getattr(self, "loss", None) is None:
                suggest_loss(data)
            return data, validation

        with self._encoding(keep=True):
            model, self._carried = self._fit(read_and_check)
            self.model_ = with_summaries(model, tables[0], self._forward)
        return self

    def _fit(self, read: Reader) -> tuple[Ensemble, Any]:
        """Check the parameters, then read the rows. Returns the model, and what `_carried` is."""
        raise NotImplementedError

    def _target_options(self) -> TargetOptions:
        raise NotImplementedError

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `plainnet.load` opens. It holds no pickle or training rows."""
        model = self._model
        # A user's subclass is saved as the plainnet class that it extends.
        own_class = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("plainnet."))
        names = [name for name in _parameter_names(own_class) if name != "checkpoint"]
        write_model(Path(path), own_class.__name__, {name: getattr(self, name) for name in names}, model)


def _parameter_names(kind: Any) -> list[str]:
    return sorted(field.name for field in fields(kind))


@dataclass(repr=False, eq=False, kw_only=True)
class Regression(Learner):
    loss: str | None = None
    power: float | None = None
    exposure: str | None = None

    def _target_options(self) -> TargetOptions:
        require(isinstance(self.exposure, str | None), f"{option('exposure')} must be the name of a column.")
        loss = None if self.loss is None else one_of(*LOSSES)("loss", self.loss)
        power = (
            None
            if self.power is None
            else number(Real, lambda p: 1 <= p <= 2, "from 1 to 2")("power", self.power)
        )
        return TargetOptions(loss, power, self.exposure)


@dataclass(repr=False, eq=False, kw_only=True)
class Classification(Learner):
    threshold: float | str | None = None
    pos_label: Any = None

    def _target_options(self) -> TargetOptions:
        return TargetOptions(threshold=read_threshold(self.threshold), pos_label=self.pos_label)
