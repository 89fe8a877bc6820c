"""The model file: an estimator's name and parameters, and its fitted model, in one safetensors container."""

import ast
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
from plainnet.model.encoder_files import PathRemover, fetch_encoders
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.intervals import Intervals, NormalIntervals
from plainnet.model.layers import Weights
from plainnet.model.migrations import from_version_1
from plainnet.model.network import Network
from plainnet.model.prototypes import Prototypes
from plainnet.model.record import TrainingRecord
from plainnet.model.reliability import Reliability
from plainnet.model.target import Target
from plainnet.support.errors import InputError
from plainnet.support.version import __version__

FORMAT = "plainnet model"
# Raise this, and add a migration, when a stored dataclass changes in any way but by gaining a field whose
# default keeps older files' meaning.
FORMAT_VERSION = 2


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
    """Parameters that are objects, such as a splitter, matter only to training and are left out.

    The file names no local path.
    """
    without_paths = PathRemover(model)
    literals = {}
    for name, value in without_paths.settings(parameters).items():
        text = repr(_plain(value))
        text = "1e999" if text == "inf" else text  # infinity has no literal of its own
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(text)
            literals[name] = text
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
    record = without_paths.record(model.record)
    write_document(path, FORMAT, FORMAT_VERSION, _ModelFile(estimator, literals, stored, record))


def read_model(path: Path, download: bool = False) -> tuple[str, dict[str, Any], Ensemble]:
    """The estimator's name, its parameters, and its model. `download` also fetches a missing encoder."""
    stored = StoredDocument(path, FORMAT, FORMAT_VERSION)
    file = stored.convert(stored.fields, _ModelFile)
    try:
        parameters = {name: ast.literal_eval(text) for name, text in file.parameters.items()}
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} is not a whole {FORMAT} file: a parameter cannot be read.") from error
    with stored.checking():
        model = from_version_1(stored, file.model) if stored.version == 1 else _ensemble(stored, file)
    if download:
        fetch_encoders(model)
    return file.estimator, parameters, model


def _ensemble(stored: StoredDocument, file: _ModelFile) -> Ensemble:
    model = stored.convert(file.model, _StoredModel)
    plans = [Plan(model.schema, plan.encoders, plan.precision) for plan in model.plans]
    members = tuple(
        Member(plans[each.plan], model.networks[each.network], each.weights, each.share)
        for each in model.members
    )
    record = stored.convert(file.record, TrainingRecord)
    summaries = model.intervals, model.normal_intervals, model.reliability, model.prototypes
    return Ensemble(model.target, members, record, *summaries)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value
