"""The form of a model of rows: a field for each column."""

from typing import Any

import msgspec

from plainnet.evaluation.scored import ClassNames, named_outputs
from plainnet.serve.page.answers import Prediction
from plainnet.serve.page.cells import doubts, picture_problems, read_cells
from plainnet.serve.page.reply import COVERAGE, ROUTE, Remark, Reply
from plainnet.serve.requests import Answer, BodyReader, RequestError
from plainnet.serve.service import Service
from plainnet.support.errors import collecting_warnings

_WANTED = {"interval": COVERAGE, "decide": True}
_EXPLANATIONS = {"explain": True, "reasons": 3}
_UNEXPLAINED = Remark(None, "This is too much to explain, so only the answer is shown.")
_REFUSED = "The model cannot take this. Look for a number that is far too large, or a text far too long."


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    typed: dict[str, str]  # by field
    files: dict[str, bytes] = {}  # which JSON holds in base64


_BODY = msgspec.json.Decoder(_Body)


class RowForm:
    route = ROUTE

    def __init__(self, service: Service, about: dict[str, Any], class_names: ClassNames | None) -> None:
        """`about` is what `/model` answers."""
        self._service, self.max_bytes = service, service.max_bytes
        self._names = named_outputs(service.model.target, class_names)
        self._reader, self._offered = BodyReader(service.names, max_rows=1), about["options"]
        self._examples = {column["name"]: column["typed_example"] for column in about["columns"]}
        self._pictures = [column["name"] for column in about["columns"] if column["type"] == "image"]

    def is_quick(self, body: bytes) -> bool:
        return False

    def answer(self, body: bytes, is_image: bool = False) -> Answer:
        form, model = self._reader.decode(_BODY, body, '{"typed": {…}}'), self._service.model
        with collecting_warnings():  # they quote cells, so they must reach no log
            values, problems = read_cells(model, form.typed, self._examples)
            problems += picture_problems(self._service, self._pictures, form.files)
        if problems:
            return Reply(sorted(problems, key=lambda each: list(self._examples).index(each.field))).sent()
        row: dict[str, Any] = {name: form.typed.get(name, "").strip() or None for name in values}
        pictures = {name: form.files.get(name) for name in self._pictures}
        notes = list(doubts(model, form.typed, values | pictures))
        found = self._predict(row | pictures, _WANTED | _EXPLANATIONS)
        if found is None:  # an explanation has lower limits than a prediction
            found = self._predict(row | pictures, _WANTED)
            notes.append(_UNEXPLAINED)
        if found is None:
            return Reply([Remark(None, _REFUSED)], notes=notes[:-1]).sent()
        prediction = Prediction(model, self._names, found)
        return Reply(
            answers=prediction.lines(),
            sentences=list(prediction.sentences()),
            notes=notes,
            charts=list(prediction.charts()),
        ).sent(rows=1)

    def _predict(self, row: dict[str, Any], options: dict[str, Any]) -> dict[str, Any] | None:
        """What `/predict` gives for the row, with those of the options that it offers. None if it refuses."""
        request = {"rows": [row]} | {name: value for name, value in options.items() if name in self._offered}
        try:
            answer = self._service.answer(msgspec.json.encode(request))
        except RequestError:
            return None
        return msgspec.json.decode(answer.json)["predictions"][0]
