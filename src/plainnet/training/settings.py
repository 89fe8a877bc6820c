"""Settings by name. A spec is a tree of small frozen records, in which each setting's name occurs once.

So a recipe, a user's parameter and a model's `settings_` can all name `momentum`, without knowing which
record holds it.
"""

from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass, replace
from typing import Any, TypeVar

Record = TypeVar("Record")


def flat(record: Any) -> dict[str, Any]:
    """Every setting of a record and of the records within it."""
    settings: dict[str, Any] = {}
    for field in fields(record):
        value = getattr(record, field.name)
        settings |= flat(value) if is_dataclass(value) else {_name(field): value}
    return settings


def changed(record: Record, settings: Mapping[str, Any]) -> Record:
    """A copy of the record with those of these settings that it has, at any depth."""
    values = {}
    for field in fields(record):  # type: ignore[arg-type]
        value = getattr(record, field.name)
        values[field.name] = (
            changed(value, settings) if is_dataclass(value) else settings.get(_name(field), value)
        )
    return replace(record, **values)  # type: ignore[type-var]


def _name(field: Field[Any]) -> str:
    return field.metadata.get("setting", field.name)
