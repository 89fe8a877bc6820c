"""The "auto" recipe for images."""

from dataclasses import replace
from math import prod

from plainnet.parameters.words import Effort
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.judging import with_continued_judges, with_judging
from plainnet.training.recipes.problem import Problem, auto_network
from plainnet.training.settings import changed, flat

_FIRST_LAYER_WEIGHTS = 1 << 25  # 128 MiB
_WEIGHTS_AN_IMAGE = 2_000
_MOST_EPOCHS = 100
_SMALL = 1024  # values in an image
_MANY = 20_000  # images


def image_recipe(problem: Problem, effort: Effort) -> Recipe:
    """Shifts help unless position is the point, and mirrors unless left differs from right, as in writing."""
    image_shape = problem.table.schema.image_shape
    shapes = [image_shape] if image_shape else _photo_shapes(problem)
    values = sum(map(prod, shapes))
    recipe = _plain_network(problem, values, effort)
    # Many images already show most of the positions, so there the gain is small beside its cost.
    if effort == "best" or (effort == "normal" and problem.rows < _MANY):
        plain, shift = recipe.first, max(1, min(*shapes[0][:2]) // 16)
        epochs = min(_MOST_EPOCHS, 2 * flat(plain)["epochs"])
        shifted = changed(plain, {"name": "shifted", "shift": shift, "epochs": epochs})
        recipe = replace(
            recipe, candidates=(plain, shifted, changed(shifted, {"name": "mirrored", "mirror": True}))
        )
    recipe = with_judging(recipe, problem, costly=values > _SMALL)
    return with_continued_judges(recipe, problem) if effort == "normal" and problem.rows < _MANY else recipe


def _photo_shapes(problem: Problem) -> list[tuple[int, int, int]]:
    from plainnet.io.images.files import common_shape

    return [common_shape(list(filter(None, photos))) for photos in problem.table.photos]


def _plain_network(problem: Problem, values: int, effort: Effort) -> Recipe:
    useful_units = max(64, _WEIGHTS_AN_IMAGE * problem.rows // values)  # more would only memorise, and slowly
    layers = (min(256, useful_units, _FIRST_LAYER_WEIGHTS // values), 128)
    # Adam moves every weight about equally, so a step moves a unit's sum more in a larger image.
    rate = 0.002 * min(1, 1024 / values) ** 0.5
    recipe = auto_network(
        name="plain",
        hidden_layer_sizes=tuple(2 * units for units in layers) if effort == "best" else layers,
        dropout=(0.1,),
        learning_rate=rate,
        weight_decay=0.05,
        batch_size=128,
        epochs=problem.epochs_for(500, 128, fewest=15, most=_MOST_EPOCHS),
        pixels="standard_sqrt",
        label_smoothing=0.05,
    )
    if effort == "best" and problem.rows >= _MANY:
        # Muon fits moved images much sooner, but only large batches repay its step.
        return recipe.changed(optimizer="muon", muon_rounds=2, batch_size=1024, learning_rate=3 * rate)
    return recipe
