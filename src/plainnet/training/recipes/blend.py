"""The candidates that join the networks in a blend. See docs/tables.md."""

from dataclasses import replace

from plainnet.training.recipes.tables import smooth_setting
from plainnet.training.settings import Effort, Problem, Settings

# LightGBM's parameters, in the order in which they are tried.
TREES: dict[str, dict[str, float]] = {
    "trees": {
        "num_leaves": 31, "max_depth": 8, "min_data_in_leaf": 10, "lambda_l2": 1,
        "feature_fraction": 0.6, "bagging_fraction": 0.8, "bagging_freq": 1,
    },
    "deep trees": {
        "num_leaves": 127, "max_depth": 12, "min_data_in_leaf": 3, "lambda_l2": 3,
        "feature_fraction_bynode": 0.35,
    },
}  # fmt: skip
_MOST_ROUNDS, _MOST_TREES = 1000, 3000  # a round has a tree for each output


def trees_setting(network: Settings, problem: Problem, name: str) -> Settings:
    """It shares the network's plan and folds."""
    outputs = problem.target.objective.outputs
    return replace(
        network,
        name=name,
        companion=True,
        trees=tuple(TREES[name].items()),
        learning_rate=0.05 if outputs < 8 else 0.15,
        epochs=max(20, min(_MOST_ROUNDS, _MOST_TREES // outputs)),
        patience=50,
    )


def linear_setting(network: Settings, problem: Problem) -> Settings:
    """No hidden layer, and bins that stay empty: linear in the scaled numbers and the levels."""
    smooth = smooth_setting(problem)
    return replace(
        smooth,
        name="linear",
        companion=True,
        hidden_layer_sizes=(),
        dropout=(0.0,),
        bin_rate=0.0,
        learning_rate=0.02,
        weight_decay=0.05,
        slope_start=0.3,
        level_start=0.1,
        category_dropout=0.05,
        sparse_dropout=network.sparse_dropout,
        encodings=network.encodings,
        unread=network.unread,
        members=network.members,
        validation_fraction=network.validation_fraction,
    )


def with_companions(networks: list[Settings], problem: Problem, effort: Effort) -> list[Settings]:
    """The best of each kind come first, for when time runs out."""
    first = networks[0]
    if problem.table.photos:  # a single pixel tells a tree or a line nothing
        first = replace(first, unread=(*first.unread, "pixels"))
    trees = [trees_setting(first, problem, name) for name in list(TREES)[: 1 if effort == "quick" else None]]
    return [trees[0], networks[0], linear_setting(first, problem), *networks[1:], *trees[1:]]
