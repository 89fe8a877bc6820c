"""The "auto" recipe for text and sparse matrices."""

from plainnet.features.plan import Encodings
from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import Settings


def text_recipe(problem: Problem) -> Settings:
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(64,),
        optimizer="adamw",
        learning_rate=0.01,
        schedule="linear",
        batch_size=32,
        epochs=problem.epochs_for(1500, 32, fewest=4, most=100),
        encodings=Encodings("piecewise", "embedding", "subword"),
        keep_best=True,
        start_at_prior=True,
        sparse_start=0.01,
        term_rate=6.0 if problem.table.texts else 0.0,
        level_start=0.1,
        sparse_dropout=0.5 if problem.table.texts else 0.0,
        lazy_sparse=True,
    )
