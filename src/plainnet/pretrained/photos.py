"""A photo's features: the last state of the class token, and the mean of its patches'."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image

from plainnet.io.images.files import Photo
from plainnet.io.images.tones import Tones
from plainnet.pretrained.batches import Batch
from plainnet.pretrained.source import Source
from plainnet.pretrained.transformer import Tensors, Transformer

_TOKENS_A_BATCH = 280


class PhotoModel:
    def __init__(self, source: Source, side: int, tones: Tones, quantised: bool = True) -> None:
        """Each photo is stretched whole to about `side` × `side`."""
        tensors, settings = Tensors(source), json.loads(source.input_file.read_bytes())
        self._transformer, self._tones = Transformer(source, tensors, quantised), tones
        self._mean, self._deviation = (
            255 * np.array(settings.get(name, 0.5), np.float32) for name in ("image_mean", "image_std")
        )
        filters = tensors["embeddings.patch_embeddings.projection.weight"]  # (width, 3, patch, patch)
        self._patch = filters.shape[-1]
        self._patches = max(1, round(side / self._patch))  # along a side
        self._filters = filters.transpose(2, 3, 1, 0).reshape(-1, len(filters))
        first, *rest = tensors["embeddings.position_embeddings"][0]
        self._first = first + tensors["embeddings.cls_token"][0]
        self._offsets = _resampled(np.array(rest), self._patches)
        self._offsets += tensors["embeddings.patch_embeddings.projection.bias"]
        self.width = 2 * self._transformer.width

    def count_tokens(self, photo: Photo) -> int:
        return 1 + self._patches**2

    def batches(self, photos: Sequence[Photo]) -> Iterator[Batch]:
        size = max(1, _TOKENS_A_BATCH // (1 + self._patches**2))
        for start in range(0, len(photos), size):
            some = photos[start : start + size]
            yield Batch(range(start, start + len(some)), partial(self._features, some))

    def _features(self, photos: Sequence[Photo]) -> np.ndarray:
        states = self._transformer(np.stack([self._tokens(photo) for photo in photos]))
        return np.hstack([states[:, 0], states[:, 1:].mean(axis=1)])

    def _tokens(self, photo: Photo) -> np.ndarray:
        patch, patches = self._patch, self._patches
        side = patch * patches
        pixels = photo.pixels((side, side, 3), self._tones, 2 * side, Image.Resampling.BICUBIC)
        values = ((pixels - self._mean) / self._deviation).reshape(patches, patch, patches, patch * 3)
        values = values.swapaxes(1, 2).reshape(patches**2, -1)
        return np.vstack([self._first, values @ self._filters + self._offsets])


def _resampled(positions: np.ndarray, side: int) -> np.ndarray:
    """A square grid's embeddings, (cells, width), for a grid of another size: bicubic, as PyTorch's."""
    known = round(len(positions) ** 0.5)
    centres = (np.arange(side) + 0.5) * known / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    x, a = np.abs(taps - centres[:, None]), -0.75  # Keys's cubic
    shares = np.where(x <= 1, ((a + 2) * x - a - 3) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((side, known), np.float32)
    np.add.at(matrix, (np.arange(side)[:, None], taps.astype(int).clip(0, known - 1)), shares)
    grid = positions.reshape(known, known, -1)
    return np.einsum("yi,xj,ijw->yxw", matrix, matrix, grid, optimize=True).reshape(side**2, -1)
