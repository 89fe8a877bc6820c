"""Texts and photos as the features of a frozen, pretrained transformer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.io.images.tones import Tones
from plainnet.io.names import find_name
from plainnet.pretrained.features import MOST_TOKENS, PHOTO_SIDE, Extractor
from plainnet.pretrained.source import find_source
from plainnet.support.errors import ensure, notice, require
from plainnet.support.wording import listed, option

# What "auto" means: each at the revision that was measured. See docs/pretrained.md.
ENGLISH = "intfloat/e5-small-v2@ffb93f3bd4047442299a41ebb6fa998a38507c52"
MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
PHOTOS = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"

_TEXTS_FOR_A_LANGUAGE = 200


@dataclass(frozen=True, eq=False)
class PretrainedEncoder(Encoder):
    """Encodes one column. A gap gets the training rows' mean, which is zeros."""

    kind, reads, part, position = "pretrained", ("text", "image"), "numbers", 75
    columns: tuple[str]
    extractor: Extractor
    center: np.ndarray  # (width,) float32
    factor: float  # gives a typical row a length of 1, as its terms have, and keeps distances in proportion

    def __post_init__(self) -> None:
        ensure(
            self.center.ndim == 1 and np.isfinite(self.center).all() and 0 <= self.factor < np.inf,
            "A pretrained encoder's scale is impossible.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        for column, name in encodings.pretrained:
            cells = _cells(sample.table, column)
            rows = [row for row, cell in enumerate(cells) if cell is not None]
            require(
                rows, f"Column {column!r} is empty, so there is nothing for {option('pretrained')} to read."
            )
            known = [cells[row] for row in rows]
            extractor = _extractor(name, known)
            features = extractor.features(known)
            center = features.mean(axis=0, dtype=np.float64).astype(np.float32)
            length = float(np.sqrt(np.square(features - center).sum(axis=1).mean()))
            encoder = cls((column,), extractor, center, 1 / length if length > 1e-5 else 0.0)
            yield encoder, encoder._placed(features, rows, len(cells))

    def encode(self, source: Table) -> np.ndarray:
        cells = _cells(source, self.columns[0])
        rows = [row for row, cell in enumerate(cells) if cell is not None]
        return self._placed(self.extractor.features([cells[row] for row in rows]), rows, len(cells))

    def _placed(self, features: np.ndarray, rows: list[int], length: int) -> np.ndarray:
        require(features.shape[1] == self.width, "A pretrained encoder does not match its scale.")
        encoded = np.zeros((length, self.width), np.float32)
        encoded[rows] = (features - self.center) * np.float32(self.factor)
        return encoded

    @property
    def width(self) -> int:
        return len(self.center)

    @property
    def tones(self) -> Tones | None:
        return self.extractor.tones

    def features(self) -> list[Feature]:
        return [Feature(self.columns[0], f"{self.columns[0]}: feature {at}") for at in range(self.width)]

    def suits(self, schema: Schema) -> bool:
        return schema.kind == "images" or super().suits(schema)

    def describe(self, column: str) -> str:
        return f"{self.width:,} features from {self.extractor.pin}"


def _cells(table: Table, column: str) -> list[Any]:
    if table.images is None:
        return list(table.column(column))
    from plainnet.io.images.files import photos_of

    return photos_of(table.images)


def _extractor(name: str, cells: list[Any]) -> Extractor:
    pin = find_source(name).pin
    if isinstance(cells[0], str):
        return Extractor(pin, MOST_TOKENS)
    from plainnet.io.images.files import tones_of_photos

    tones = tones_of_photos(cells)
    return Extractor(pin, PHOTO_SIDE, tones.deep_white, tones)


def choose_encoders(choice: Any, table: Table) -> tuple[tuple[str, str], ...]:
    """Each column that the checked `pretrained` is for, and its model.

    One name is for every column of its kind.
    """
    if not choice:
        return ()
    schema, names = table.schema, [column.name for column in table.schema.columns]
    kinds = {each.name: each.type for each in schema.used if each.type in PretrainedEncoder.reads}
    kinds = {"image": "image"} if schema.image_shape else kinds
    advice = f"Set a column's type with {option('column_types')}, --text or --image."
    require(kinds, f"{option('pretrained')} is for text and images, and the data has neither. {advice}")
    if choice == "auto":
        choice = [(column, choice) for column in kinds]
    elif isinstance(choice, str):
        modality = find_source(choice).architecture.modality
        require(modality in kinds.values(), f"{choice} reads {modality}s, and the data has none.")
        return tuple((column, choice) for column, kind in kinds.items() if kind == modality)
    chosen = {}
    for key, name in choice:
        column = names[key] if key in range(len(names)) else find_name(str(key), names or list(kinds))
        require(
            column in kinds, f"{option('pretrained')} names {column!r}, which is no text or image. {advice}"
        )
        if name == "auto":
            name = PHOTOS if kinds[column] == "image" else _for_language(table, column)
            notice(f"{listed([column])} is read by the pretrained encoder {name.partition('@')[0]}.")
        else:
            modality = find_source(name).architecture.modality
            require(modality == kinds[column], f"{name} reads {modality}s, and {column!r} has none.")
        chosen[column] = name
    return tuple(chosen.items())


def _for_language(table: Table, column: str) -> str:
    """The English model, unless a fifth of the texts seem to be in another language."""
    import chardet

    texts = [cell[:300] for cell in table.column(column) if cell]
    texts = texts[:: 1 + len(texts) // _TEXTS_FOR_A_LANGUAGE]
    size = max(10, len(texts) // 10)  # one short text is too little to tell by
    parts = [" ".join(texts[start : start + size]) for start in range(0, max(1, len(texts) - size + 1), size)]
    foreign = [chardet.detect(part.encode(errors="replace"))["language"] != "en" for part in parts]
    return ENGLISH if np.mean(foreign) < 0.2 else MULTILINGUAL
