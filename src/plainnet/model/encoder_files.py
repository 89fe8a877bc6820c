"""The pretrained encoders that a model needs beside its file: how the file names them, and getting them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from plainnet.encoders.base import Encoder
from plainnet.encoders.pretrained import PretrainedEncoder
from plainnet.model.ensemble import Ensemble
from plainnet.model.network_shares import is_on_a_share, last_part, without_shares
from plainnet.model.record import TrainingRecord
from plainnet.pretrained.source import Source, open_pinned, portable_address, portable_pin


def pretrained_encoders(model: Ensemble) -> list[PretrainedEncoder]:
    return [encoder for plan in model.plans for encoder in plan.of_type(PretrainedEncoder)]


def open_encoders(model: Ensemble) -> None:
    """Raise now the error that a first prediction would, if an encoder is missing or has changed."""
    for encoder in pretrained_encoders(model):
        encoder.extractor.features([])


def fetch_encoders(model: Ensemble) -> list[Source]:
    """Each encoder that the model needs, downloaded if it is not on this machine, and checked."""
    pins = dict.fromkeys(encoder.extractor.pin for encoder in pretrained_encoders(model))
    return [open_pinned(pin, download=True) for pin in pins]


def off_shares(encoder: Encoder) -> Encoder:
    """An encoder from a file. If its folder was on a network share, it is looked for only by its name."""
    if not (isinstance(encoder, PretrainedEncoder) and is_on_a_share(encoder.extractor.pin.name)):
        return encoder
    pin = replace(encoder.extractor.pin, name=last_part(encoder.extractor.pin.name))
    return replace(encoder, extractor=replace(encoder.extractor, pin=pin))


def record_off_shares(record: TrainingRecord) -> TrainingRecord:
    """A record from a file, whose settings name no network share."""
    candidates = tuple(replace(each, settings=without_shares(each.settings)) for each in record.candidates)
    return replace(record, settings=without_shares(record.settings), candidates=candidates)


class PathRemover:
    """Gives each part of a model that may name an encoder's folder as it is to be saved, with no path."""

    def __init__(self, model: Ensemble) -> None:
        self._portable_pin, self._portable_address = cache(portable_pin), cache(portable_address)
        pins = {encoder.columns[0]: encoder.extractor.pin for encoder in pretrained_encoders(model)}
        # By what the user called them. That may be a path relative to a folder that they have since left.
        self._pins = {
            address: pins[column]
            for column, address in model.record.settings.get("pretrained") or ()
            if column in pins
        }

    def encoder(self, encoder: Encoder) -> Encoder:
        if not isinstance(encoder, PretrainedEncoder):
            return encoder
        pin = self._portable_pin(encoder.extractor.pin)
        return replace(encoder, extractor=replace(encoder.extractor, pin=pin))

    def record(self, record: TrainingRecord) -> TrainingRecord:
        candidates = tuple(replace(each, settings=self.settings(each.settings)) for each in record.candidates)
        return replace(record, settings=self.settings(record.settings), candidates=candidates)

    def settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """An estimator's parameters, or a candidate's settings."""
        choice = settings.get("pretrained")
        if not choice:
            return dict(settings)
        if isinstance(choice, Mapping):
            choice = {column: self._address(address) for column, address in choice.items()}
        elif isinstance(choice, list | tuple):
            choice = tuple((column, self._address(address)) for column, address in choice)
        else:
            choice = self._address(choice)
        return {**settings, "pretrained": choice}

    def _address(self, given: Any) -> Any:
        if not isinstance(given, str | os.PathLike) or given == "auto":
            return given
        address = os.fspath(given)
        if (pin := self._pins.get(address)) is None:  # no member that reads it got any weight
            return self._portable_address(address)
        return address if pin.revision else self._portable_pin(pin).address
