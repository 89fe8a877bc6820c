"""The "auto" recipe for tables."""

from plainnet.features.plan import Encodings
from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import Settings

_MOST_EMBEDDED_NUMBERS = 256  # beyond this, a column seldom matters alone, and embedding each is slow


def table_recipe(problem: Problem) -> Settings:
    rows, wide = problem.rows, len(problem.table.numbers) > _MOST_EMBEDDED_NUMBERS
    batch_size = 256 if rows >= 8000 else 128 if rows >= 2000 else 64 if rows >= 500 else 32
    large = rows >= 8000
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(128, 128),
        activation="relu" if large else "silu",
        dropout=(0.15,),
        optimizer="adamw",
        learning_rate=0.003 if wide else 0.015 if large else 0.008,
        weight_decay=0.05,
        schedule="linear",
        batch_size=batch_size,
        epochs=problem.epochs_for(2000 if large else 800, batch_size, fewest=4, most=100),
        validation_fraction=0.2,
        members=4,
        encodings=Encodings(
            "robust" if wide else "piecewise",
            "embedding",
            "subword",
            bins=max(4, min(96, rows // 50)),
            min_level_count=2 if rows >= 100 else 1,
            level_statistics=not problem.ordered,
        ),
        keep_best=True,
        calibrate=True,
        start_at_prior=True,
        sparse_start=0.01,
        level_start=0.1,
        beta2=0.95,
        sparse_dropout=0.5,
        category_dropout=0.05,
        bin_rate=1.0 if large else 0.1,
        lazy_sparse=True,
    )


def table_contenders(problem: Problem) -> list[Settings]:
    return [table_recipe(problem)]
