"""The model file: an estimator's name and parameters, and its fitted model, in one safetensors container."""

import ast
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.encoders.base import Encoder
from plainnet.encoders.plan import Plan
from plainnet.model.container import StoredDocument, write_document
from plainnet.model.encoder_files import PathRemover, fetch_encoders, off_shares, record_off_shares
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.intervals import Intervals, NormalIntervals
from plainnet.model.layers import Weights
from plainnet.model.migrations import from_version_1
from plainnet.model.network import Network
from plainnet.model.network_shares import without_shares
from plainnet.model.prototypes import Prototypes
from plainnet.model.record import TrainingRecord
from plainnet.model.reliability import Reliability
from plainnet.model.target import Target
from plainnet.support.errors import InputError, ensure, require
from plainnet.support.version import __version__
from plainnet.support.wording import either

FORMAT = "plainnet model"
# Raise this, and add a migration, when a stored dataclass changes in any way but by gaining a field whose
# default keeps older files' meaning.
FORMAT_VERSION = 2
FORECASTER = "Forecaster"  # the estimator whose model is no single `Ensemble`

_MOST_PLANS = 1_000


@dataclass(frozen=True)
class _StoredPlan:
    encoders: tuple[Encoder, ...]
    precision: Literal["float32", "float64"]


@dataclass(frozen=True)
class _StoredMember:
    plan: int  # members refer to plans and networks by position, so that a shared one is stored once
    network: int
    weights: Weights
    share: float


@dataclass(frozen=True)
class _StoredModel:
    schema: Schema
    target: Target
    plans: list[_StoredPlan]
    networks: list[Network]
    members: list[_StoredMember]
    intervals: Intervals | None
    normal_intervals: NormalIntervals | None = None
    reliability: Reliability = field(default_factory=Reliability)
    prototypes: Prototypes | None = None


@dataclass(frozen=True)
class _ModelFile:
    estimator: str
    parameters: dict[str, str]  # as Python literals, which keep tuples and keys that are not strings
    model: Any
    record: Any = None
    written_by: str = __version__


def write_model(path: Path, estimator: str, parameters: Mapping[str, Any], model: Ensemble) -> None:
    """Write the file of a model of rows. It names no local path."""
    write_file(path, estimator, PathRemover(model).settings(parameters), *stored_form(model))


def write_file(
    path: Path, estimator: str, parameters: Mapping[str, Any], model: Any, record: Any = None
) -> None:
    """Parameters that are objects, such as a splitter, matter only to training and are left out."""
    literals = {}
    for name, value in parameters.items():
        text = repr(_plain(value))
        text = "1e999" if text == "inf" else text  # infinity has no literal of its own
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(text)
            literals[name] = text
    write_document(path, FORMAT, FORMAT_VERSION, _ModelFile(estimator, literals, model, record))


def stored_form(model: Ensemble) -> tuple[_StoredModel, TrainingRecord]:
    """The model and its record, as a file holds them."""
    without_paths = PathRemover(model)
    networks = list(dict.fromkeys(member.network for member in model.members))
    members = [
        _StoredMember(model.plans.index(each.plan), networks.index(each.network), each.weights, each.share)
        for each in model.members
    ]
    plans = [
        _StoredPlan(tuple(map(without_paths.encoder, plan.encoders)), plan.precision) for plan in model.plans
    ]
    summaries = model.intervals, model.normal_intervals, model.reliability, model.prototypes
    stored = _StoredModel(model.schema, model.target, plans, networks, members, *summaries)
    return stored, without_paths.record(model.record)


class OpenedFile:
    """A model file whose checksum is right. Its `estimator` says what kind of model it holds."""

    def __init__(self, path: Path) -> None:
        self.path, self.document = path, StoredDocument(path, FORMAT, FORMAT_VERSION)
        file = self.document.convert(self.document.fields, _ModelFile)
        self.estimator, self.model, self._record = file.estimator, file.model, file.record
        try:
            parameters = {name: ast.literal_eval(text) for name, text in file.parameters.items()}
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise InputError(f"{path} is not a whole {FORMAT} file: a parameter cannot be read.") from error
        self.parameters = without_shares(parameters)

    def ensemble(self, download: bool = False) -> Ensemble:
        """Its model of rows. `download` also fetches a missing encoder."""
        require(
            self.estimator != FORECASTER,
            f"{self.path} holds a forecaster, which takes a history and not single rows. Use it with "
            f"{either('plainnet.load(path).forecast', 'plainnet forecast --model')}.",
        )
        with self.document.checking():
            is_first_format = self.document.version == 1
            model = (
                from_version_1(self.document, self.model)
                if is_first_format
                else self.ensemble_of(self.model, self._record)
            )
        if download:
            fetch_encoders(model)
        return model

    def ensemble_of(self, stored_model: Any, stored_record: Any) -> Ensemble:
        """The inverse of `stored_form`, for parts of this file."""
        model = self.document.convert(stored_model, _StoredModel)
        # Parts are shared, so without these checks a small file could ask for any amount of work.
        uses = Counter(model.networks[each.network] for each in model.members)
        ensure(all(count == 1 for network, count in uses.items() if network.trees), "Members share trees.")
        ensure(len(model.plans) <= min(len(model.members), _MOST_PLANS), "It has too many plans.")
        plans = [
            Plan(model.schema, tuple(map(off_shares, plan.encoders)), plan.precision) for plan in model.plans
        ]
        members = tuple(
            Member(plans[each.plan], model.networks[each.network], each.weights, each.share)
            for each in model.members
        )
        record = record_off_shares(self.document.convert(stored_record, TrainingRecord))
        summaries = model.intervals, model.normal_intervals, model.reliability, model.prototypes
        return Ensemble(model.target, members, record, *summaries)


def read_model(path: Path, download: bool = False) -> tuple[str, dict[str, Any], Ensemble]:
    """The estimator's name, its parameters, and its model of rows."""
    file = OpenedFile(path)
    return file.estimator, file.parameters, file.ensemble(download)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value
