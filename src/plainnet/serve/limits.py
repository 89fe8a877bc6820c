"""How much work one request may ask for. Each limit is checked before that work begins."""

from collections.abc import Mapping, Sequence
from typing import Any

from plainnet.evaluation.words import MOST_PIECES, count_pieces
from plainnet.io.images.files import Photo
from plainnet.model.embedding import embedding_width
from plainnet.model.encoder_files import pretrained_encoders
from plainnet.model.ensemble import Ensemble
from plainnet.prediction.outputs import Outputs
from plainnet.serve.requests import RequestError

MAX_EXPLAINED_ROWS = 20

# These are for the usual number of rows. A server that allows more rows raises them in proportion.
_USUAL_ROWS = 1_000
_LIMITS = {
    "values": 1_000_000,  # in an answer
    "explained_values": 200_000,
    "explained_characters": 100_000,
    "decided_characters": 2_000_000,  # each of whose words is looked up, to tell if its row is unfamiliar
    "pixels": 52_000_000,  # a phone's largest photo fits
    "tokens": 32_768,  # through pretrained encoders
}
_MULTIPLY_ADDS = 100_000_000_000

_PREDICTIONS_TO_EXPLAIN = 256  # a row's columns, or two for each column if that is more
_SHORTEST_SIDE = 224  # an image is resized one side at a time, so a thinner one costs as much as this
_JPEG_START, _JPEG_SCAN, _MOST_SCANS = b"\xff\xd8", b"\xff\xda", 250  # each scan passes over every pixel
# In one image. No other thread runs while these kinds are decoded.
MAX_PIXELS_BY_KIND = {"WebP": 4_200_000, "TIFF": 17_000_000}
_KIND_BY_START = {b"RI": "WebP", b"II": "TIFF", b"MM": "TIFF"}
# What takes about a millisecond.
_QUICK_ROWS, _QUICK_VALUES, _QUICK_MULTIPLY_ADDS = 32, 2_000, 50_000_000

Row = Mapping[str, Any]  # an image's cell is a `Photo`


class Limits:
    """One model's limits. A large model takes fewer rows than `max_rows`, but always takes one."""

    def __init__(self, model: Ensemble, max_rows: int, max_bytes: int) -> None:
        self._model, schema, scale = model, model.schema, max(1, max_rows / _USUAL_ROWS)
        self._extractors = {(each.columns[0], each.extractor) for each in pretrained_encoders(model)}
        self._outputs = model.target.objective.outputs
        self._reads_images = bool(schema.image_shape or schema.names("image"))

        row_work = max(1, sum(member.network.row_work for member in model.members))
        affordable = int(scale * _MULTIPLY_ADDS // row_work)  # predictions
        to_explain = max(_PREDICTIONS_TO_EXPLAIN, 2 * len(schema.used))
        to_explain += MOST_PIECES * len(schema.names("text"))
        rows = max(1, min(max_rows, affordable))
        explained_rows = max(1, min(rows, MAX_EXPLAINED_ROWS, affordable // to_explain))
        self.stated = {"rows": rows, "explained_rows": explained_rows, "bytes": max_bytes}
        self.stated |= {name: int(scale * limit) for name, limit in _LIMITS.items()}

        # So many rows are predicted in less time than it takes to hand them to another thread and back.
        self.quick_rows = min(_QUICK_ROWS, _QUICK_VALUES // self._outputs, _QUICK_MULTIPLY_ADDS // row_work)
        if self._extractors or self._reads_images:
            self.quick_rows = 0

    def check_costs(self, count: int) -> None:
        self._check(
            "values", count * self._outputs, "The costs times the classes are {}", "Send fewer costs."
        )

    def check_count(self, rows: int, outputs: Outputs) -> None:
        """Refuse what can be told from the number of rows, before any cell is read."""
        slow_option = _slow_option(outputs)
        most = self.stated["explained_rows" if slow_option else "rows"]
        if rows > most:
            limit = f"{most:,} with {slow_option}" if slow_option else f"{most:,}"
            raise RequestError(422, f"There are {rows:,} rows, and the limit is {limit}.")
        advice = "Send fewer rows, or ask for less, such as only the top classes."
        self._check("values", rows * self._values_a_row(outputs), "The answer would have {} values", advice)
        if slow_option:
            values = rows * self._model.target.width * (len(self._model.schema.used) + 1)
            self._check("explained_values", values, "The explanations would have {} values")

    def check_cells(self, rows: Sequence[Row], outputs: Outputs) -> None:
        """Refuse too much text, or too many pixels or tokens. No image is decoded."""
        is_explained = bool(_slow_option(outputs))
        if is_explained or outputs.decides:
            characters = sum(len(cell) for row in rows for cell in row.values() if isinstance(cell, str))
            name, job = ("explained", "explain") if is_explained else ("decided", "decide on")
            fact, advice = f"There are {{}} characters to {job}", "Send fewer rows, or shorter texts."
            self._check(f"{name}_characters", characters, fact, advice)
        if self._reads_images:
            pixels = sum(
                self._pixels(cell) for row in rows for cell in row.values() if isinstance(cell, Photo)
            )
            advice = "Send fewer images, or smaller ones."
            self._check("pixels", pixels, "The images count as {} pixels in all", advice)
        tokens = 0
        for column, extractor in self._extractors:
            for cell in (row[column] for row in rows if row[column] is not None):
                given = cell if isinstance(cell, Photo) else str(cell)
                # A text is read again without each of its words.
                passes = 1 + count_pieces(given) if is_explained and isinstance(given, str) else 1
                tokens += passes * extractor.model.count_tokens(given)
                self._check("tokens", tokens, "The pretrained encoder would read at least {} tokens")

    def _check(self, name: str, amount: int, fact: str, advice: str = "Send fewer rows.") -> None:
        if amount > (limit := self.stated[name]):
            raise RequestError(422, f"{fact.format(f'{amount:,}')}, and the limit is {limit:,}. {advice}")

    def _values_a_row(self, outputs: Outputs) -> int:
        """Those that grow with the model or the options: probabilities, sets, reasons and embeddings."""
        values = self._outputs if outputs.top is None else 2 * min(outputs.top, self._outputs)
        if outputs.coverage is not None:
            values += self._outputs
        return values + outputs.reasons + (embedding_width(self._model) if outputs.embed else 0)

    def _pixels(self, photo: Photo) -> int:
        """What decoding and resizing it costs, as so many pixels."""
        contents = photo.source
        assert isinstance(contents, bytes)
        if contents.startswith(_JPEG_START) and contents.count(_JPEG_SCAN) > _MOST_SCANS:
            raise RequestError(
                422, f"{photo} is a JPEG of more than {_MOST_SCANS} scans, which is the limit."
            )
        height, width, _ = photo.header[0]
        if (kind := _KIND_BY_START.get(contents[:2])) and height * width > MAX_PIXELS_BY_KIND[kind]:
            raise RequestError(
                422,
                f"{photo} is a {kind} of more than {MAX_PIXELS_BY_KIND[kind]:,} pixels, which is the limit. "
                "Shrink it, or send a JPEG or PNG.",
            )
        own_height, own_width, _ = self._model.schema.image_shape or (0, 0, 0)
        return max(height, own_height, _SHORTEST_SIDE) * max(width, own_width, _SHORTEST_SIDE)


def _slow_option(outputs: Outputs) -> str | None:
    """The option, if any, that takes hundreds of predictions for each row."""
    return "explain" if outputs.explain else "reasons" if outputs.reasons else None
