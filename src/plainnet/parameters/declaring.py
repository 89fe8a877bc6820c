"""How a parameter is declared, and what is made from the declarations: checked values and docstrings."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, ClassVar

from plainnet.parameters.checks import Check
from plainnet.support.errors import require
from plainnet.support.wording import option

_DOCSTRING_WIDTH = 110


class Section(StrEnum):
    """The headings under which docstrings and `--help` list parameters, in order."""

    TARGET = "What to predict"
    SEARCH = "How hard to try, and on which rows to judge"
    MACHINE = "Where to run"
    NETWORK = "The network"
    TRAINING = "Its training"
    LINEAR = "Linear models"
    SKLEARN = "scikit-learn's names"


@dataclass(frozen=True)
class Parameter:
    """All that is known of one parameter but its name, type and default, which its field has."""

    section: Section
    check: Check
    help: str  # in `--help`, and first in the docstring
    more: str = ""  # in the docstring alone
    flag: str = ""  # what stands for its value in `--help`, such as "N"; empty if it has no flag
    flag_name: str = ""  # if that is not the parameter's name with dashes
    # It replaces this setting of the recipe's, if that is not the setting with its own name.
    sets: str = ""
    implies: Mapping[str, Any] = field(default_factory=dict)  # further settings, unless they are set too
    # scikit-learn's words for its value, each with the settings that it stands for.
    aliases: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def parameter(section: Section, check: Check, help: str, *, default: Any = None, **details: Any) -> Any:
    """A dataclass field that declares a parameter. `details` are the further fields of `Parameter`."""
    return field(default=default, metadata={"parameter": Parameter(section, check, help, **details)})


def declared(kind: Any) -> dict[str, Parameter]:
    """The parameters of a class of `Parameters`, or of an instance, by name."""
    return {
        entry.name: entry.metadata["parameter"] for entry in fields(kind) if "parameter" in entry.metadata
    }


@dataclass(repr=False, eq=False)
class Parameters:
    """Values as the user gave them. As scikit-learn's contract asks, nothing is checked before a fit."""

    estimator_name: ClassVar[str]  # of the public class that has these parameters

    def _values(self) -> dict[str, Any]:
        """Every parameter as it was given, in order of name."""
        return {name: getattr(self, name) for name in sorted(declared(self))}

    def _checked(self) -> dict[str, Any]:
        """The settings that the user's values stand for, in plain form. Those left at None are left out."""
        values, settings, implied = self._values(), dict[str, Any](), dict[str, Any]()
        set_by: dict[str, str] = {}
        for name, about in declared(self).items():
            value = values[name]
            if value is None and self.__dataclass_fields__[name].default is None:
                continue
            if isinstance(value, str) and value in about.aliases:
                implied |= about.aliases[value]
                continue
            setting = about.sets or name
            first = set_by.setdefault(setting, name)
            require(first == name, f"Give {option(name)} or {option(first)}, not both: they mean the same.")
            settings[setting] = about.check(name, value)
            implied |= about.implies
        return implied | settings


def docstring(summary: str, kind: type[Parameters], attributes: str) -> str:
    """An estimator's docstring in NumPy's style, with its parameters in sections."""
    parameters, lines = declared(kind), [summary, "", "    Parameters", "    ----------"]
    for section in Section:
        entries = [_entry(name, about) for name, about in parameters.items() if about.section == section]
        if entries:
            lines += [f"    *{section}*", "", *entries, ""]
    return "\n".join([*lines, "    Attributes", "    ----------", attributes])


def _entry(name: str, about: Parameter) -> str:
    indent = " " * 8
    meaning = textwrap.fill(
        f"{about.help} {about.more}", _DOCSTRING_WIDTH, initial_indent=indent, subsequent_indent=indent
    )
    return f"    {name} : {about.check.type_name}\n{meaning}"
