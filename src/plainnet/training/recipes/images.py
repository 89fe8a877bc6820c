"""The "auto" recipe for images."""

from plainnet.features.plan import Encodings
from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import Settings


def image_recipe(problem: Problem) -> Settings:
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(256, 128),
        dropout=(0.1,),
        optimizer="adamw",
        learning_rate=0.002,
        weight_decay=0.05,
        schedule="linear",
        batch_size=128,
        epochs=problem.epochs_for(500, 128, fewest=15, most=100),
        encodings=Encodings(pixels="standard_sqrt"),
        keep_best=True,
        start_at_prior=True,
        label_smoothing=0.05,
    )
