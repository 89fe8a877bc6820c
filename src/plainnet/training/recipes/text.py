"""The "auto" recipes for text, for tables with text columns, and for sparse matrices."""

from dataclasses import replace

from plainnet.columns.table import Table
from plainnet.encoders.base import Encodings
from plainnet.training.recipes.judging import judged
from plainnet.training.recipes.tables import table_recipe
from plainnet.training.settings import Problem, Settings

_UNITS = 64
_NARROW = 1000  # a sparse matrix with no more columns than this is a table that happens to have zeros
_SPARSE_WEIGHTS = 1 << 26  # over all members: 256 MiB


def is_mixed(table: Table) -> bool:
    """Whether there are columns beside texts and images."""
    return bool(len(table.numbers) or len(table.dates) or table.categories)


def text_recipe(problem: Problem, judge: bool = True) -> Settings:
    mixed = is_mixed(problem.table)
    settings = _mixed_recipe(problem) if mixed else _wide_recipe(problem)
    settings = replace(
        settings, encodings=replace(settings.encodings, unaccented=True), unaccented_copies=True
    )
    if problem.target.is_regression:  # plain steps gain nothing here, and a wild target could upset them
        return settings
    # Many classes need faster terms: each class has few rows to learn from.
    term_rate = min(30.0, 3 * max(2, problem.target.outputs) ** 0.5)
    settings = replace(settings, term_rate=term_rate, learning_rate=settings.learning_rate if mixed else 0.01)
    return judged(settings, problem) if judge and not mixed else settings


def sparse_recipe(problem: Problem) -> Settings:
    """The columns may mean anything, so one is seldom dropped and all take Adam's steps."""
    width = problem.table.schema.width
    if width <= _NARROW:
        return replace(table_recipe(problem), sparse_start=None, sparse_dropout=0.0)
    settings = replace(_wide_recipe(problem), sparse_dropout=0.2, dropout=(0.2,))
    units = _SPARSE_WEIGHTS // width
    return replace(
        settings,
        hidden_layer_sizes=(max(8, min(_UNITS, units)),),
        members=max(1, min(settings.members, units // _UNITS)),
    )


def _wide_recipe(problem: Problem) -> Settings:
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(_UNITS,),
        optimizer="adamw",
        learning_rate=0.004,
        schedule="linear",
        batch_size=32 if problem.rows < 50_000 else 64,
        epochs=min(150, max(5, round(850 / problem.rows**0.5))),  # 42 for 400 rows, 8 for 10,000
        # Classifiers gain more from every row than from stopping early. Intervals need held-out errors.
        validation_fraction=0.1 if problem.target.is_regression else 0.0,
        members=2,
        encodings=Encodings("piecewise", "embedding", "subword"),
        keep_best=True,
        start_at_prior=True,
        sparse_start=0.01,
        sparse_dropout=0.5,
        lazy_sparse=True,
    )


def _mixed_recipe(problem: Problem) -> Settings:
    """The table's recipe, with fewer terms and first-layer units: a member has a weight for each pair."""
    settings = table_recipe(problem)
    return replace(
        settings,
        hidden_layer_sizes=(_UNITS, *settings.hidden_layer_sizes[1:]),
        encodings=replace(settings.encodings, text="subword", max_terms=40_000),
        sparse_start=0.01,
        sparse_dropout=0.5,
        lazy_sparse=True,
    )
