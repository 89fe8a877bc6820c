"""More to train on: images that are shifted and mirrored in each epoch, and texts without their accents."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.datasets.splits import Fold
from plainnet.encoders.pixels import PixelEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.support.jit import kernel
from plainnet.training.settings import Settings
from plainnet.training.shards import Shards

_ACCENTED = 0.1  # of the rows; with fewer, the language is one that does without
_COPY_WEIGHT = 0.5  # so that a text that really has no accents outweighs a copy that looks the same


def with_unaccented_copies(shards: Shards) -> Shards:
    """The rows with accents again, as if typed without them, for the members that train on the originals.

    Terms count in both forms anyway, but a pretrained encoder makes something quite new of a bare text.
    """
    data, folds = shards.data, shards.folds
    if data.sample is None or not data.sample.table.texts or callable(folds) or shards.period:
        return shards
    from plainnet.encoders.terms.tokens import without_accents

    table = data.sample.table
    texts = [list(cells) for cells in table.texts]
    bare = [[cell and without_accents(cell) for cell in cells] for cells in texts]
    copied = np.flatnonzero((np.array(texts, object) != np.array(bare, object)).any(axis=0))
    if len(copied) < _ACCENTED * table.length:
        return shards
    examples = data.read(0)
    rows, originals = data.plan.encode(replace(table, texts=bare).take(copied)), examples.rows.take(copied)
    for _, columns in data.plan.derived_numbers:  # worked out afresh, these would know the row's own target
        rows.parts["numbers"][:, columns] = originals.parts["numbers"][:, columns]
    order = np.append(np.arange(table.length), copied)
    weights = np.ones(len(order), np.float32) if examples.weights is None else examples.weights[order]
    weights[table.length :] *= _COPY_WEIGHT
    both = replace(
        examples,
        rows=examples.rows.followed_by(replace(rows, offset=originals.offset)),
        targets=examples.targets[order],
        weights=weights,
    )
    folds = [Fold(np.flatnonzero(np.isin(order, fold.training)), fold.validation) for fold in folds]
    return replace(shards, data=replace(data, read=[both].__getitem__), folds=folds)


@kernel
def _move(pixels: np.ndarray, first: int, shape: np.ndarray, moves: np.ndarray, moved: np.ndarray) -> None:
    """Each row's image starts at `first`. `moves` is (rows, 3): down, right, and whether to mirror.

    What comes into view repeats the edge.
    """
    height, width, channels = shape[0], shape[1], shape[2]
    stride, sources = width * channels, np.empty(width * channels, np.uint64)
    for row in range(len(pixels)):
        for x in range(width):
            column = min(max(x - moves[row, 1], 0), width - 1)
            column = width - 1 - column if moves[row, 2] else column
            for channel in range(channels):
                sources[x * channels + channel] = column * channels + channel
        for y in range(height):
            line = pixels[row, first + min(max(y - moves[row, 0], 0), height - 1) * stride :]
            target = moved[row, first + y * stride :]
            for at in range(stride):
                target[at] = line[sources[at]]


@dataclass(frozen=True)
class Augmenter:
    shapes: list[tuple[int, int, int]]  # of the images that stand side by side in a row's pixels
    shift: int
    mirror: bool

    @classmethod
    def of(cls, plan: Plan, settings: Settings) -> "Augmenter | None":
        shapes = [encoder.shape for encoder in plan.of_type(PixelEncoder)]
        return cls(shapes, settings.shift, settings.mirror) if settings.shift or settings.mirror else None

    def __call__(self, examples: Examples, epoch: int) -> Examples:
        """Half of the images stay where they are, since that is where new ones will be.

        The moves depend only on the epoch, so that members get the same whether they train together or apart.
        """
        pixels, first = np.require(examples.rows.parts["pixels"], requirements=["C", "W"]), 0
        rng, moved = np.random.default_rng(epoch), np.empty_like(pixels)
        for shape in self.shapes:
            moves = rng.integers(-self.shift, self.shift + 1, (len(pixels), 3)) * rng.integers(
                2, size=(len(pixels), 1)
            )
            moves[:, 2] = rng.integers(1 + self.mirror, size=len(pixels))
            _move(pixels, first, np.array(shape), moves, moved)
            first += np.prod(shape).item()
        return replace(examples, rows=replace(examples.rows, pixels=moved))
