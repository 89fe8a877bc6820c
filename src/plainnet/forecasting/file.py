"""A forecaster in a model file. It holds weights and the columns' descriptions, and no series' values."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plainnet.forecasting.bands import Bands
from plainnet.forecasting.candidates import Candidate, Spec
from plainnet.forecasting.layout import Layout
from plainnet.forecasting.mixture import Mixture, Standing
from plainnet.forecasting.model import ForecastModel
from plainnet.model.file import FORECASTER, OpenedFile, stored_form, write_file
from plainnet.support.errors import require


@dataclass(frozen=True)
class _StoredCandidate:
    spec: Spec
    model: Any = None  # a network, as any model file has it
    record: Any = None


@dataclass(frozen=True)
class _StoredForecaster:
    layout: Layout
    standings: tuple[Standing, ...]
    candidates: list[_StoredCandidate]
    bands: Bands


def write_forecaster(path: Path, parameters: Mapping[str, Any], model: ForecastModel) -> None:
    mixture = model.mixture
    candidates = [
        _StoredCandidate(candidate.spec, *(stored_form(candidate.network) if candidate.network else ()))
        for candidate in mixture.candidates
    ]
    write_file(
        path,
        FORECASTER,
        parameters,
        _StoredForecaster(model.layout, mixture.standings, candidates, mixture.bands),
    )


def read_forecaster(file: OpenedFile) -> ForecastModel:
    require(file.estimator == FORECASTER, f"{file.path} holds a {file.estimator!r}, and no forecaster.")
    stored = file.document.convert(file.model, _StoredForecaster)
    with file.document.checking():
        candidates = tuple(
            Candidate(entry.spec, entry.model and file.ensemble_of(entry.model, entry.record))
            for entry in stored.candidates
        )
        return ForecastModel(stored.layout, Mixture(stored.standings, candidates, stored.bands))
