"""Settings by name. A spec is a tree of small frozen records, in which each setting's name occurs once.

So a recipe, a user's parameter and a model's `settings_` can all name `momentum`, without knowing which
record holds it.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

Record = TypeVar("Record")


def flat(record: Any) -> dict[str, Any]:
    """Every setting of a record and of the records within it."""
    settings: dict[str, Any] = {}
    for field, setting in _settings_of(record):
        value = getattr(record, field)
        if _settings_of(value):
            settings |= flat(value)
        else:
            settings[setting] = value
    return settings


def changed(record: Record, settings: Mapping[str, Any]) -> Record:
    """The record with those of these settings that it has, at any depth."""
    values = {}
    for field, setting in _settings_of(record):
        value = getattr(record, field)
        new = changed(value, settings) if _settings_of(value) else settings.get(setting, value)
        if new is not value:
            values[field] = new
    return replace(record, **values) if values else record  # type: ignore[type-var]


def _settings_of(value: Any) -> tuple[tuple[str, str], ...]:
    """The name of each of a record's fields, beside its name as a setting. Any other value has none."""
    return _settings_of_class(value.__class__)


@cache
def _settings_of_class(kind: Any) -> tuple[tuple[str, str], ...]:
    own = fields(kind) if is_dataclass(kind) else ()
    return tuple((field.name, field.metadata.get("setting", field.name)) for field in own)
