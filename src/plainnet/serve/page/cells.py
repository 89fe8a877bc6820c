"""What there is to say of a form's cells: which cannot be read, and which are unlike those of training."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from plainnet.columns.cell_readers import date_in, level_in, number_in, text_in
from plainnet.columns.schema import Column
from plainnet.columns.unreadable import Unreadable
from plainnet.evaluation.coded_numbers import series_numbers
from plainnet.io.images.files import Photo, decode_files
from plainnet.model.ensemble import Ensemble
from plainnet.prediction.columns import ONLY_PREDICTIONS
from plainnet.report.panels import clipped, quoted
from plainnet.serve.page.reply import Remark
from plainnet.serve.requests import RequestError
from plainnet.serve.service import Service
from plainnet.support.errors import InputError
from plainnet.support.wording import number
from plainnet.training.profile import levels_of

_READERS = {"number": number_in, "date": date_in, "category": level_in, "text": text_in}
_LARGEST = float(np.finfo(np.float32).max)
_MARGIN = 0.1  # of the training range, which is that of a sample and so a little too narrow
_LONGEST_QUOTE = 40
_SMALL = (8, 8, 3)  # the shape to which a picture is decoded, to see that it can be


def read_cells(
    model: Ensemble, typed: Mapping[str, str], examples: Mapping[str, str]
) -> tuple[dict[str, Any], list[Remark]]:
    """The value of each cell that can be read, with None for a gap, and what is wrong with each other."""
    values, problems = {}, []
    for column in model.schema.used:
        if column.type == "image":
            continue
        text = typed.get(column.name, "").strip()
        try:
            values[column.name] = _value(text, column, column.name == model.target.exposure)
        except Unreadable:
            like = f", such as {example}" if (example := examples.get(column.name)) else ""
            message = f"{quoted(column.name)} needs a {column.type}{like}, and not {_quote(text)}."
            problems.append(Remark(column.name, message))
        except InputError as error:
            problems.append(Remark(column.name, str(error)))
    return values, problems


def _value(text: str, column: Column, is_exposure: bool) -> Any:
    """Raises `Unreadable`, or else an `InputError` with the words for the form."""
    name = quoted(column.name)
    try:
        value: Any = _READERS[column.type](text or None, column)
    except InputError:
        raise InputError(f"{name} is too long. Shorten it.") from None
    if isinstance(value, float) and abs(value) > _LARGEST:
        raise InputError(f"{name} is too large a number.")
    if is_exposure and not value >= 0:
        raise InputError(f"{name} needs a number of 0 or more, since the prediction is in proportion to it.")
    return None if value != value else value


def picture_problems(service: Service, names: list[str], files: Mapping[str, bytes]) -> Iterator[Remark]:
    """For the fields of these `names`. Beside other columns, a picture may be left out."""
    schema, row = service.model.schema, dict[str, Any].fromkeys(service.names)
    for name in names:
        if name not in files:
            if schema.only_images:
                yield Remark(name, f"Choose a picture for {quoted(name)}.")
            continue
        try:
            service.limits.check_cells([row | {name: (photo := Photo(files[name]))}], ONLY_PREDICTIONS)
            row[name] = photo  # so that the limit is for all the pictures together
            decode_files([photo], _SMALL, schema.tones)
        except RequestError:
            yield Remark(name, f"The picture in {quoted(name)} is too large. Choose a smaller one.")
        except InputError:
            advice = "Choose an undamaged PNG, JPEG, BMP, GIF, WebP or TIFF file of an ordinary size."
            yield Remark(name, f"The file in {quoted(name)} cannot be read as a picture. {advice}")


def doubts(model: Ensemble, typed: Mapping[str, str], values: Mapping[str, Any]) -> Iterator[Remark]:
    """Each cell that is empty, new, outside training, or read otherwise than it may have been meant."""
    levels, series, summaries = levels_of(model), series_numbers(model), model.record.columns

    def is_new(name: str, value: Any) -> bool:
        if name in series:
            return not series[name].codes_of(name, np.array([value]))[0]
        return name in levels and not levels[name].knows(value)

    for at, column in enumerate(model.schema.used):
        name, value, text = quoted(column.name), values.get(column.name), typed.get(column.name, "").strip()
        if value is None:
            how = f"{name} is {_quote(text)}, which counts as empty" if text else f"{name} is empty"
            never = summaries is not None and not summaries.gaps[at]
            yield Remark(column.name, f"{how}, as it never was in training." if never else f"{how}.")
        elif is_new(column.name, value):
            yield Remark(column.name, f"{name} is {_quote(text)}, which training did not have.")
        elif column.type in ("number", "date"):
            if column.type == "number" and not _is_plainly(text, value):
                yield Remark(column.name, f"In {name}, {_quote(text)} is read as {value:.15g}.")
            if summaries and _is_outside(value, low := summaries.lowest[at], high := summaries.highest[at]):
                span = f"{_spelt(low, column)} to {_spelt(high, column)}"
                yield Remark(column.name, f"{name} is {_quote(text)}, where training had about {span}.")


def _is_plainly(text: str, value: float) -> bool:
    """False if a mark in the text was taken for one of thousands, as in 1.500 or 1,500."""
    with suppress(ValueError):
        return float(text.replace(",", ".")) == value
    return True


def _is_outside(value: float, lowest: float, highest: float) -> bool:
    margin = _MARGIN * (highest - lowest)
    return value < lowest - margin or value > highest + margin or value < 0 <= lowest


def _spelt(value: float, column: Column) -> str:
    return str(np.datetime64(int(value), "s"))[:10] if column.type == "date" else number(value)


def _quote(text: str) -> str:
    return quoted(clipped(text, _LONGEST_QUOTE))
