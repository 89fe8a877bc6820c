"""The "auto" recipe for tables. docs/tables.md says what each ingredient is worth.

No one setting suits all tables. Where the signal is fine-grained, a network needs high rates and many steps;
where it is noisy, the same training only memorises. So there are two settings, and a small table tries both.
"""

from dataclasses import replace

from plainnet.encoders.base import Encodings
from plainnet.training.settings import Problem, Settings

_LARGE = 10_000  # rows; from here on, the sharp setting with its best epoch is as good as trying both
_SMALL = 2_000
_MOST_EMBEDDED_NUMBERS = 256  # beyond this, a column seldom matters alone, and embedding each is slow


def table_recipe(problem: Problem) -> Settings:
    """The setting to use when there is only one run."""
    return _sharp(problem) if problem.rows >= _LARGE else _smooth(problem)


def table_candidates(problem: Problem) -> list[Settings]:
    if problem.rows >= _LARGE:
        return [_sharp(problem)]
    return [_smooth(problem), replace(_sharp(problem), keep_best=False)]


def _sharp(problem: Problem) -> Settings:
    rows, table = problem.rows, problem.table
    columns = len(table.numbers) + len(table.dates) + len(table.categories)
    embed_numbers = len(table.numbers) <= _MOST_EMBEDDED_NUMBERS
    # At equal cost, three narrow layers and more steps beat two wide ones.
    units = 128 if rows >= 100_000 or problem.target.outputs > 10 else 64
    batch_size = 512 if rows >= 100_000 else 256 if rows >= _SMALL else 64 if rows >= 200 else 16
    members = 6 if _SMALL <= rows < 100_000 else 4  # elsewhere, two more gain nothing or cost too much
    # Over many steps, a high rate and dropout only add noise: a few epochs leave little room to memorise.
    rate = max(0.004, 0.014 * min(1, 100_000 / rows) ** 0.5)
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(128 if columns > 32 else units, units, units),
        dropout=(0.05 if rows < 250_000 else 0.0,),
        optimizer="adamw",
        learning_rate=rate if embed_numbers else 0.004,
        weight_decay=0.15 if rows < 100_000 else 0.03,
        schedule="linear",
        batch_size=batch_size,
        epochs=max(4, min(80 if rows >= _SMALL else 50, round(4600 / rows**0.5))),  # steps grow as √rows
        validation_fraction=1 / max(5, members) if rows < _LARGE else 0.1 if rows < 100_000 else 0.05,
        members=members,
        encodings=Encodings(
            "piecewise" if embed_numbers else "robust",
            "embedding",
            "subword",
            bins=max(4, min(128, rows // 25)),
            level_statistics=not problem.ordered,
        ),
        keep_best=True,
        # Late epochs, at a low rate, are usually better than their few validation rows can show.
        keep_slack=0.04 if problem.target.is_regression else 0.005,
        keep_margin=0.0 if problem.target.is_regression else 2.0,  # about one doubtful row's log loss
        calibrate=True,
        slope_start=3.0,
        start_at_prior=True,
        sparse_start=0.01,
        level_start=0.5,
        beta2=0.95,
        category_dropout=0.05,
        bin_rate=0.6,
        lazy_sparse=True,
    )


def _smooth(problem: Problem) -> Settings:
    batch_size = 128 if problem.rows >= _SMALL else 64 if problem.rows >= 500 else 32
    sharp = _sharp(problem)
    return replace(
        sharp,
        hidden_layer_sizes=tuple(max(96, units) for units in sharp.hidden_layer_sizes),
        dropout=(0.3, 0.15, 0.05),
        learning_rate=0.005,
        weight_decay=0.7,
        batch_size=batch_size,
        epochs=problem.epochs_for(600, batch_size, fewest=10, most=50),
        category_dropout=0.15,
        bin_rate=0.1,
    )
