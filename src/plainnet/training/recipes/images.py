"""The "auto" recipe for images."""

from math import prod

from plainnet.encoders.base import Encodings
from plainnet.training.settings import Problem, Settings

_FIRST_LAYER_WEIGHTS = 1 << 25  # 128 MiB


def image_recipe(problem: Problem) -> Settings:
    values = prod(problem.table.schema.image_shape or ())
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(min(256, _FIRST_LAYER_WEIGHTS // values), 128),
        dropout=(0.1,),
        optimizer="adamw",
        # Adam moves every weight about equally, so a step moves a unit's sum more in a larger image.
        learning_rate=0.002 * min(1, 1024 / values) ** 0.5,
        weight_decay=0.05,
        schedule="linear",
        batch_size=128,
        epochs=problem.epochs_for(500, 128, fewest=15, most=100),
        validation_fraction=0.1 if problem.target.is_regression else 0.0,  # intervals need held-out errors
        encodings=Encodings(pixels="standard_sqrt"),
        keep_best=True,
        start_at_prior=True,
        label_smoothing=0.05,
    )
