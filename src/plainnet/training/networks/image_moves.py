"""More to train on: images that are shifted and mirrored afresh in each epoch."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.encoders.pixels import PixelEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.support.jit import kernel


@kernel
def _move(pixels: np.ndarray, first: int, shape: np.ndarray, moves: np.ndarray, moved: np.ndarray) -> None:
    """Each row's image starts at `first`. `moves` is (rows, 3): down, right, and whether to mirror.

    What comes into view repeats the edge.
    """
    height, width, channels = shape[0], shape[1], shape[2]
    stride, sources = width * channels, np.empty(width * channels, np.uint64)
    size = height * stride
    for row in range(len(pixels)):
        down, right, is_mirrored = moves[row, 0], moves[row, 1], moves[row, 2]
        image, target = pixels[row, first : first + size], moved[row, first : first + size]
        if not is_mirrored:
            # All but the edges of a shifted image is one straight copy.
            offset = down * stride + right * channels
            inner, inner_target = image[max(-offset, 0) :], target[max(offset, 0) :]
            for at in range(size - abs(offset)):
                inner_target[at] = inner[at]
            if down == 0 and right == 0:
                continue
        for x in range(width):
            column = min(max(x - right, 0), width - 1)
            column = width - 1 - column if is_mirrored else column
            for channel in range(channels):
                sources[x * channels + channel] = column * channels + channel
        edge = min(abs(right), width) * channels
        for y in range(height):
            start, stop = 0, stride
            if not is_mirrored and 0 <= y - down < height:
                start, stop = (0, edge) if right > 0 else (stride - edge, stride)
            line, target_line = image[min(max(y - down, 0), height - 1) * stride :], target[y * stride :]
            for at in range(np.uint64(start), np.uint64(stop)):
                target_line[at] = line[sources[at]]


@dataclass(frozen=True)
class ImageMoves:
    shift: int = 0  # each epoch moves each training image by up to so many pixels, each way
    mirror: bool = False  # and flips half of them left to right

    def moved(self, plan: Plan, examples: Examples, epoch: int) -> Examples:
        """Half of the images stay where they are, since that is where new ones will be.

        The moves depend only on the epoch, so that members get the same whether they train together or apart.
        """
        if not (self.shift or self.mirror):
            return examples
        pixels = np.require(examples.rows.parts["pixels"], requirements=["C", "W"])
        rng, moved, first = np.random.default_rng(epoch), np.empty_like(pixels), 0
        for encoder in plan.of_type(PixelEncoder):  # their images stand side by side in a row's pixels
            moves = rng.integers(-self.shift, self.shift + 1, (len(pixels), 3))
            moves *= rng.integers(2, size=(len(pixels), 1))
            moves[:, 2] = rng.integers(1 + self.mirror, size=len(pixels))
            _move(pixels, first, np.array(encoder.shape), moves, moved)
            first += encoder.width
        return replace(examples, rows=replace(examples.rows, pixels=moved))
