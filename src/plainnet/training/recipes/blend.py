"""The candidates that join the networks in a blend. See docs/tables.md."""

from collections.abc import Sequence

from plainnet.parameters.words import Effort
from plainnet.training.candidate import Candidate
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.problem import Problem
from plainnet.training.recipes.tables import smooth_network
from plainnet.training.settings import changed, flat
from plainnet.training.trees.spec import TreesSpec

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


def blend_recipe(networks: Recipe, problem: Problem, effort: Effort) -> Recipe:
    """The networks' recipe with trees and a linear model.

    The best of each kind come first, for when time runs out.
    """
    first = networks.first
    unread = (
        (*first.unread, "pixels") if problem.table.photos else first.unread
    )  # one pixel tells them nothing
    names = list(TREES)[: 1 if effort == "quick" else None]
    trees = [changed(trees_candidate(problem, name), {"unread": unread}) for name in names]
    linear = changed(linear_candidate(problem, first), {"unread": unread})

    def with_the_others(candidates: Sequence[Candidate]) -> list[Candidate]:
        return [trees[0], candidates[0], linear, *candidates[1:], *trees[1:]]

    return networks.with_lists(with_the_others)


def trees_candidate(problem: Problem, name: str) -> Candidate:
    outputs = problem.target.objective.outputs
    return TreesSpec(
        tuple(TREES[name].items()),
        learning_rate=0.05 if outputs < 8 else 0.15,
        epochs=max(20, min(_MOST_ROUNDS, _MOST_TREES // outputs)),
        patience=50,
        name=name,
    )


def linear_candidate(problem: Problem, network: Candidate) -> Candidate:
    """No hidden layer, and bins that stay empty: linear in the scaled numbers and the levels."""
    like_the_network = {name: flat(network)[name] for name in ("sparse_dropout", "embedding_width")}
    recipe = smooth_network(problem).changed(
        name="linear",
        auxiliary=True,
        hidden_layer_sizes=(),
        dropout=(0.0,),
        bin_rate=0.0,
        learning_rate=0.02,
        weight_decay=0.05,
        slope_start=0.3,
        level_start=0.1,
        category_dropout=0.05,
        **like_the_network,
    )
    return recipe.first
