"""The kinds of value that parameters take: how each is checked, and how it is read from a flag."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args

from plainnet.support.errors import InputError, require
from plainnet.support.wording import option


@dataclass(frozen=True)
class Check:
    """A kind of value. Call it with a parameter's name and value, to get the value in its plain form."""

    convert: Callable[[str, Any], Any]  # raises `InputError` for a value of another kind
    type_name: str  # for docstrings
    flag_type: Any = str  # what the command line's parser makes of the flag's text
    from_flag: Callable[[str, Any], Any] = lambda name, value: value  # from that to the parameter's value
    words: tuple[str, ...] = ()  # all its values, if they are a few words

    def __call__(self, name: str, value: Any) -> Any:
        return self.convert(name, value)


def unchecked(type_name: str) -> Check:
    """For a value that can be judged only where it is used, such as a class of the target."""
    return Check(lambda name, value: value, type_name)


def one_of(words: Any) -> Check:
    """`words` is a `Literal`, or a tuple of strings."""
    allowed = get_args(words) or words

    def convert(name: str, value: Any) -> str:
        if not (isinstance(value, str) and value in allowed):
            raise InputError(f"{option(name)} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
        return str(value)

    quoted = ", ".join(f'"{word}"' for word in allowed)
    return Check(convert, f"{{{quoted}}}", words=allowed)


def number(kind: type, allowed: Callable[[Any], bool], wanted: str) -> Check:
    """`kind` is `Integral` or `Real`. `wanted` says in words what `allowed` accepts."""
    plain: Any = int if kind is Integral else float

    def convert(name: str, value: Any) -> float:
        if isinstance(value, bool) or not (isinstance(value, kind) and allowed(value)):
            raise InputError(f"{option(name)} must be {wanted}, not {value!r}.")
        return plain(value)

    return Check(convert, plain.__name__, plain)


count = number(Integral, lambda value: value >= 1, "a whole number of at least 1")
positive = number(Real, lambda value: 0 < value < math.inf, "a positive number")
not_negative = number(Real, lambda value: 0 <= value < math.inf, "a number of at least 0")
share = number(Real, lambda value: 0 <= value < 1, "at least 0 and less than 1")


def parse_numbers(flag: str, text: str, kind: Callable[[str], float], example: str) -> tuple[float, ...]:
    """The numbers in a flag's text, which commas or spaces separate."""
    try:
        return tuple(map(kind, text.strip("()[] ").replace(",", " ").split()))
    except ValueError as error:
        raise InputError(f"{flag} takes numbers, as in {example}, not {text!r}.") from error


def several(item: Check, example: str, distinct: bool = False) -> Check:
    """One value or a sequence of them, as a tuple. `example` shows how a flag gives them."""

    def convert(name: str, value: Any) -> tuple[Any, ...]:
        is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
        values = tuple(item(name, entry) for entry in (value if is_sequence else [value]))
        if distinct:
            require(len(set(values)) == len(values), f"{option(name)} must all differ, not {list(values)}.")
        return values

    def from_flag(name: str, text: str) -> tuple[float, ...]:
        return parse_numbers(option(name), text, item.flag_type, example)

    return Check(convert, f"{item.type_name} or sequence of {item.type_name}", str, from_flag)


def _number_or_word(name: str, text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def or_auto(check: Check) -> Check:
    """A number, or the word "auto"."""

    def convert(name: str, value: Any) -> Any:
        return value if isinstance(value, str) and value == "auto" else check(name, value)

    return Check(convert, f'{check.type_name} or "auto"', str, _number_or_word)


def _truth(name: str, value: Any) -> bool:
    is_numpys = type(value).__name__ == "bool"
    require(isinstance(value, bool) or is_numpys, f"{option(name)} must be True or False, not {value!r}.")
    return bool(value)


def _column(name: str, value: Any) -> str:
    require(isinstance(value, str), f"{option(name)} must be the name of a column.")
    return str(value)


def _columns(name: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    require(all(isinstance(item, str) for item in names), f"{option(name)} must be a list of columns' names.")
    return tuple(map(str, names))


def _folder(name: str, value: Any) -> str:
    require(isinstance(value, str | os.PathLike), f"{name} must be the path of a folder, not {value!r}.")
    return os.fsdecode(value)


truth = Check(_truth, "bool")
columns = Check(_columns, "list of str")
column = Check(_column, "str")
folder = Check(_folder, "str or path")
class_weights = replace(unchecked('"balanced" or dict of class to weight'), flag_type=Literal["balanced"])


@dataclass(frozen=True)
class Goal:
    """What a threshold is chosen for: the best F1 or balanced accuracy, or a level of recall or precision."""

    score: str
    level: float | None = None

    def __str__(self) -> str:
        return self.score if self.level is None else f"{self.score}={self.level:g}"


def _threshold(name: str, value: Any) -> float | Goal:
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value)
    text = value.replace(" ", "").lower() if isinstance(value, str) else ""
    if text in ("f1", "balanced_accuracy"):
        return Goal(text)
    match = re.fullmatch(r"(recall|precision)=(\d*\.?\d+)", text)
    if match and 0 < float(match[2]) <= 1:
        return Goal(match[1], float(match[2]))
    raise InputError(
        f"{option(name)} must be a probability from 0 to 1, or a goal: f1, balanced_accuracy, "
        f"recall=0.8 or precision=0.9, with any level up to 1. It is {value!r}."
    )


threshold = Check(_threshold, "float or str", str, _number_or_word)

_sign = number(Real, lambda value: value in (-1, 0, 1), "1, -1 or 0 for each column")


def _signs(name: str, value: Any) -> dict[Any, int] | tuple[int, ...]:
    require(isinstance(value, Iterable), f"{name} must map columns to 1 or -1.")
    if isinstance(value, Mapping):
        return {key: int(_sign(name, sign)) for key, sign in value.items()}
    return tuple(int(_sign(name, sign)) for sign in value)


signs = Check(_signs, "dict of column to 1 or -1, or a sequence with one of 1, 0 and -1 for each column")


def _encoders(name: str, value: Any) -> str | tuple[tuple[str | int, str], ...]:
    """One model's name, or pairs of a column and its model's name."""
    models = value.values() if isinstance(value, Mapping) else [value]
    require(
        all(isinstance(model, str | os.PathLike) and model for model in models),
        f'{option(name)} must be "auto", a name on the hub, a folder, or a dict of those by column, '
        f"not {value!r}.",
    )
    if isinstance(value, Mapping):
        return tuple((key, os.fspath(model)) for key, model in value.items())
    return os.fspath(value)


def _encoders_from_flags(name: str, texts: list[str]) -> str | dict[str, str]:
    if len(texts) == 1 and ("=" not in texts[0] or Path(texts[0]).is_dir()):
        return texts[0]
    require(all("=" in text for text in texts), f"Give {option(name)} once, or as COL=NAME for each column.")
    return dict(text.split("=", 1) for text in texts)


encoders = Check(
    _encoders,
    '"auto", a name on the Hugging Face Hub, a folder, or a dict of those by column',
    list[str],
    _encoders_from_flags,
)
