"""The "auto" recipe for images."""

from dataclasses import replace
from math import prod

from plainnet.encoders.base import Encodings
from plainnet.training.recipes.judging import judged
from plainnet.training.settings import Effort, Problem, Settings

_FIRST_LAYER_WEIGHTS = 1 << 25  # 128 MiB
_WEIGHTS_AN_IMAGE = 2_000
_MOST_EPOCHS = 100
_SMALL = 1024  # values in an image
_MANY = 20_000  # images


def image_candidates(problem: Problem, effort: Effort) -> list[Settings]:
    """Shifts help unless position is the point, and mirrors unless left differs from right, as in writing."""
    shapes = (
        [problem.table.schema.image_shape] if problem.table.schema.image_shape else _photo_shapes(problem)
    )
    plain = _plain_setting(problem, values := sum(map(prod, shapes)))
    if effort == "best":
        plain = replace(plain, hidden_layer_sizes=tuple(2 * units for units in plain.hidden_layer_sizes))
        if problem.rows >= _MANY:  # Muon fits moved images much sooner, but only large batches repay its step
            rate = 3 * plain.learning_rate
            plain = replace(plain, optimizer="muon", muon_rounds=2, batch_size=1024, learning_rate=rate)
    shifted = replace(
        plain,
        name="shifted",
        shift=max(1, min(*shapes[0][:2]) // 16),
        epochs=min(_MOST_EPOCHS, 2 * plain.epochs),
    )
    candidates = [plain, shifted, replace(shifted, name="mirrored", mirror=True)]
    # Many images already show most of the positions, so there the gain is small beside its cost.
    few = effort == "normal" and problem.rows < _MANY
    candidates = candidates[: 3 if few or effort == "best" else 1]
    return [judged(each, problem, costly=values > _SMALL) for each in candidates]


def _photo_shapes(problem: Problem) -> list[tuple[int, int, int]]:
    from plainnet.io.images.files import common_shape

    return [common_shape(list(filter(None, photos))) for photos in problem.table.photos]


def _plain_setting(problem: Problem, values: int) -> Settings:
    units = max(64, _WEIGHTS_AN_IMAGE * problem.rows // values)  # more would only memorise, and slowly
    return Settings(
        recipe="auto",
        name="plain",
        hidden_layer_sizes=(min(256, units, _FIRST_LAYER_WEIGHTS // values), 128),
        dropout=(0.1,),
        optimizer="adamw",
        # Adam moves every weight about equally, so a step moves a unit's sum more in a larger image.
        learning_rate=0.002 * min(1, 1024 / values) ** 0.5,
        weight_decay=0.05,
        schedule="linear",
        batch_size=128,
        epochs=problem.epochs_for(500, 128, fewest=15, most=_MOST_EPOCHS),
        encodings=Encodings(pixels="standard_sqrt"),
        keep_best=True,
        start_at_prior=True,
        label_smoothing=0.05,
    )
