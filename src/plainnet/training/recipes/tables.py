"""The "auto" recipe for tables. See docs/tables.md."""

from dataclasses import replace
from typing import Any

from plainnet.parameters.words import Effort
from plainnet.training.candidate import Candidate
from plainnet.training.recipe import NoisyTable, Recipe
from plainnet.training.recipes.portfolios import CLOSE, STEADY
from plainnet.training.recipes.problem import Problem, auto_network
from plainnet.training.settings import flat

_SMALL, _LARGE, _HUGE = 2_000, 10_000, 100_000  # rows
_MOST_EMBEDDED_NUMBERS = 256  # beyond this, a column seldom matters alone, and embedding each is slow
_MOST_FOR_A_PORTFOLIO, _PORTFOLIO_MEMBERS = 1_000_000, 4
_EARLY_PEAK, _MOSTLY_UNEXPLAINED = 0.35, 0.5


def portfolio_recipe(problem: Problem, effort: Effort, blend: bool = False) -> Recipe:
    """As many of the candidates as the effort allows, with a scout before them."""
    if problem.rows >= _MOST_FOR_A_PORTFOLIO:  # which would take twice as long, for little gain
        return sharp_network(problem)
    portfolio = STEADY if problem.in_time_order else CLOSE
    # The steady candidates differ mostly in their embeddings, which a wide table goes without.
    are_alike = portfolio is STEADY and len(problem.table.numbers) > _MOST_EMBEDDED_NUMBERS
    size = portfolio.size_in_a_blend if blend and effort == "normal" else portfolio.sizes[effort]
    names = list(portfolio.usual)[: 1 if are_alike else size]
    usual = {name: muon_candidate(problem, name, **portfolio.usual[name]) for name in names}
    for_noise = usual | {
        name: muon_candidate(problem, **changes)
        for name, changes in portfolio.for_noise.items()
        if name in names
    }
    return replace(
        sharp_network(problem).changed(members=_PORTFOLIO_MEMBERS, screening=problem.may_share_targets),
        candidates=tuple(usual.values()),
        if_noisy=NoisyTable(tuple(for_noise.values()), _EARLY_PEAK, _MOSTLY_UNEXPLAINED),
    )


def muon_candidate(problem: Problem, name: str, length: float = 1.0, **changes: Any) -> Candidate:
    """The sharp network under Muon, which needs embeddings only half as wide, with some changes.

    `length` multiplies its epochs.
    """
    sharp = sharp_network(problem)
    epochs = max(3, round(length * flat(sharp.first)["epochs"]))
    recipe = sharp.changed(name=name, optimizer="muon", muon_rounds=2, embedding_width=4, epochs=epochs)
    if problem.rows >= _HUGE:  # three narrow candidates cost little more than AdamW's one wide one
        units = 128 if problem.target.outputs > 10 else 64
        recipe = recipe.changed(hidden_layer_sizes=(units,) * 3, batch_size=512 if length > 1 else 256)
    if length >= 2:  # a long run is there for tables with little noise, where the last epoch is the best
        recipe = recipe.changed(keep_best=problem.rows >= _LARGE)
    return recipe.changed(**changes).first


def muon_network(problem: Problem) -> Recipe:
    """One network, for where a portfolio would cost much and its candidates differ little."""
    recipe = sharp_network(problem)
    if problem.rows >= _MOST_FOR_A_PORTFOLIO:
        return recipe
    return replace(recipe.changed(members=_PORTFOLIO_MEMBERS), candidates=(muon_candidate(problem, "fine"),))


def adamw_network(problem: Problem) -> Recipe:
    """For where benchmarks/adamw.py shows that it beats Muon: beside free text, and a chunk at a time."""
    return sharp_network(problem) if problem.rows >= _LARGE else smooth_network(problem)


def sharp_network(problem: Problem) -> Recipe:
    """High rates and many steps, for a fine-grained signal."""
    rows, table = problem.rows, problem.table
    columns = len(table.numbers) + len(table.dates) + len(table.categories)
    embed_numbers = len(table.numbers) <= _MOST_EMBEDDED_NUMBERS
    # At equal cost, three narrow layers and more steps beat two wide ones.
    units = 128 if rows >= _HUGE or problem.target.outputs > 10 else 64
    batch_size = 512 if rows >= _HUGE else 256 if rows >= _SMALL else 64 if rows >= 200 else 16
    members = 6 if _SMALL <= rows < _HUGE else 4  # elsewhere, two more gain nothing or cost too much
    # Over many steps, a high rate and dropout only add noise: a few epochs leave little room to memorise.
    rate = max(0.004, 0.014 * min(1, 100_000 / rows) ** 0.5)
    return auto_network(
        name="sharp",
        hidden_layer_sizes=(128 if columns > 32 else units, units, units),
        dropout=(0.05 if rows < 250_000 else 0.0,),
        learning_rate=rate if embed_numbers else 0.004,
        weight_decay=0.15 if rows < _HUGE else 0.03,
        batch_size=batch_size,
        epochs=max(4, min(80 if rows >= _SMALL else 50, round(4600 / rows**0.5))),  # steps grow as √rows
        validation_fraction=1 / max(5, members) if rows < _LARGE else 0.1 if rows < _HUGE else 0.05,
        members=members,
        numeric_encoding="piecewise" if embed_numbers else "robust",
        categorical_encoding="embedding",
        text_encoding="subword",
        bins=max(4, min(128, rows // 25)),
        level_statistics=problem.may_share_targets,
        # Late epochs, at a low rate, are usually better than their few validation rows can show.
        keep_slack={"rmse": 0.04, "mae": 0.02}.get(problem.target.error, 0.005),
        keep_margin=0.0 if problem.target.is_regression else 2.0,  # about one doubtful row's log loss
        calibrate=True,
        slope_start=3.0,
        sparse_start=0.01,
        level_start=0.5,
        beta2=0.95,
        category_dropout=0.05,
        bin_rate=0.6,
        lazy_sparse=True,
    )


def smooth_network(problem: Problem) -> Recipe:
    """Few steps and much regularisation, for a small or noisy table."""
    batch_size = 128 if problem.rows >= _SMALL else 64 if problem.rows >= 500 else 32
    sharp = sharp_network(problem)
    return sharp.changed(
        name="smooth",
        hidden_layer_sizes=tuple(max(96, units) for units in flat(sharp.first)["hidden_layer_sizes"]),
        dropout=(0.3, 0.15, 0.05),
        learning_rate=0.005,
        weight_decay=0.7,
        batch_size=batch_size,
        epochs=problem.epochs_for(600, batch_size, fewest=10, most=50),
        category_dropout=0.15,
        bin_rate=0.1,
    )
