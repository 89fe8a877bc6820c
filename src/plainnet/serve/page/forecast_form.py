"""The form of a forecaster: the history, and any future, each as a table that is pasted in."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from plainnet.columns.schema import Column
from plainnet.forecasting.history import History
from plainnet.forecasting.questions import Questions, future_frame, has_future, questions_for
from plainnet.forecasting.records import name_series
from plainnet.io.delimited import find_separator
from plainnet.io.names import match_names
from plainnet.io.options import ReadOptions
from plainnet.io.writing import csv_text
from plainnet.serve.forecasts import ForecastService
from plainnet.serve.page.reply import COVERAGE, ROUTE, Remark, Reply, Series
from plainnet.serve.requests import MAX_ENTRIES, Answer, BodyReader, RequestError
from plainnet.support.errors import InputError, collecting_warnings, require
from plainnet.support.wording import counted, number

_MOST_COLUMNS = 2_000
_HORIZONS_DRAWN, _FEWEST_DRAWN = 3, 24  # of the past: in horizons, and in steps
# Advice that names a parameter, as `skipped="zero"` or `future_rows`, is for whoever fitted the model.
_FOR_PROGRAMMERS = re.compile(r"(?<=\. )[^.]*(\w=\"|future_rows|date_format)[^.]*\.\s*")

Rows = list[dict[str, str | None]]


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    typed: dict[str, str]  # "history", and perhaps "future"


_BODY = msgspec.json.Decoder(_Body)


class ForecastForm:
    route = ROUTE

    def __init__(self, service: ForecastService) -> None:
        self._service, self.max_bytes = service, service.max_bytes
        self._reader = BodyReader(["history", "future"], max_rows=1)

    def is_quick(self, body: bytes) -> bool:
        return False

    def answer(self, body: bytes, is_image: bool = False) -> Answer:
        typed = self._reader.decode(_BODY, body, '{"typed": {…}}').typed
        layout, field, future = self._service.model.layout, "history", None
        try:
            with collecting_warnings():  # the service's answer has them too
                past = _rows(typed.get(field, ""), field, [layout.time, layout.target, *layout.inputs])
                history = self._service.history([msgspec.Raw(msgspec.json.encode(row)) for row in past])
                if typed.get("future", "").strip():
                    field = "future"
                    future = _rows(typed[field], field, [*layout.series, layout.time, *layout.known])
                elif not has_future(history):
                    return _asking_for_the_future(history).sent()
                request = {"history": past, "future": future, "interval": COVERAGE}
                answer = self._service.answer(msgspec.json.encode(request))
                questions = questions_for(history, future)
        except (InputError, RequestError) as error:
            return Reply([Remark(field, _in_the_forms_words(error))]).sent()
        found = msgspec.json.decode(answer.json)
        return Reply(
            answers=[f"The next {counted(layout.horizon, 'step')} of {layout.target.name}"],
            sentences=[f"The true value should fall inside the band in {COVERAGE:.0%} of steps."],
            notes=[Remark(None, _in_the_forms_words(note)) for note in found.get("warnings", ())],
            series=list(_series(history, questions, found["predictions"])),
        ).sent(answer.rows)


def _rows(text: str, part: str, columns: Sequence[Column]) -> Rows:
    """These columns of a table with a header, and with commas, semicolons or a spreadsheet's tabs."""
    require(text.strip(), f"Paste the {part}, with the columns' names in its first line.")
    require(
        text.count("\n") + text.count("\r") < MAX_ENTRIES, f"The {part} is too long. Paste its latest rows."
    )
    separator = find_separator(text.encode(), ReadOptions(), tabs=False)
    try:
        reader = csv.reader(io.StringIO(text.lstrip("\ufeff"), newline=None), delimiter=separator)
        header, *lines = filter(any, reader)
    except (csv.Error, TypeError, ValueError):
        raise InputError(f"The {part} is no table. Put commas, semicolons or tabs between cells.") from None
    require(len(header) <= _MOST_COLUMNS, f"The {part} has too many columns. Paste only the model's.")
    require(len(set(header)) == len(header), f"Two columns of the {part} have the same name.")
    names = list(dict.fromkeys(column.name for column in columns))
    places = dict(zip(names, map(header.index, match_names(names, header)), strict=True))
    for count, cells in enumerate(lines, 1):
        require(
            len(cells) == len(header),
            f"Row {count} of the {part} has {counted(len(cells), 'cell')}, and its header {len(header)}.",
        )
    return [{name: cells[at] or None for name, at in places.items()} for cells in lines]


def _in_the_forms_words(error: Exception | str) -> str:
    message = str(error)
    if isinstance(error, RequestError):  # its rows count from 0
        message = error.reason + ("" if error.row is None else f" That is in row {error.row + 1}.")
    return _FOR_PROGRAMMERS.sub("", message).strip()


def _asking_for_the_future(history: History) -> Reply:
    known = " and ".join(f"“{column.name}”" for column in history.layout.known)
    problem = Remark("future", f"The forecast needs the future of {known}. Its rows are ready to fill in.")
    return Reply([problem], filled={"future": csv_text(future_frame(history))})


def _series(history: History, questions: Questions, forecasts: list[dict[str, float]]) -> Iterator[Series]:
    """`forecasts` has a row for each of the `questions`."""
    records = history.records
    figures = np.array([[row["prediction"], row["lower"], row["upper"]] for row in forecasts])
    drawn = max(_FEWEST_DRAWN, _HORIZONS_DRAWN * history.layout.horizon)

    def times(series: int, steps: np.ndarray) -> list[str]:
        return [str(time) for time in history.times(np.full(len(steps), series), steps)]

    for series in np.unique(questions.series).tolist():
        asked = np.flatnonzero(questions.series == series)
        asked = asked[np.argsort(questions.steps[asked])]
        own = np.arange(records.starts[series], records.starts[series + 1])
        own = own[history.steps[own] < questions.origins[asked].min()][-drawn:]
        past_steps, steps = history.steps[own], questions.steps[asked]
        first = np.concatenate([past_steps, steps]).min()
        past = (past_steps - first).tolist(), times(series, past_steps), history.values[own].tolist()
        yield Series(
            name_series(records.labels, series),
            list(zip(*past, strict=True)),
            [
                (step, *row)
                for step, row in zip((steps - first).tolist(), figures[asked].tolist(), strict=True)
            ],
            [
                [time, *map(number, row)]
                for time, row in zip(times(series, steps), figures[asked], strict=True)
            ],
        )
