"""The "auto" recipes for text, for tables with text columns, and for sparse matrices."""

from collections.abc import Collection
from dataclasses import replace

from plainnet.training.recipe import Recipe
from plainnet.training.recipes.judging import with_judging
from plainnet.training.recipes.problem import Problem, auto_network
from plainnet.training.recipes.tables import adamw_network, muon_network
from plainnet.training.settings import changed, flat
from plainnet.training.svm.spec import SvmSpec

_UNITS = 64
_NARROW = 1000  # a sparse matrix with no more columns than this is a table that happens to have zeros
_SPARSE_WEIGHTS = 1 << 26  # over all members: 256 MiB
_FEW_CLASSES, _FEWEST_EPOCHS = 20, 4
_FEWEST_SVM_ROWS = 200  # fewer cannot tell which candidate is better, and the network usually is
_MOST_SVM_OUTPUTS = 128  # it has a weight for each term and output, and would outgrow the networks
_MOST_SVM_DUALS = 1 << 25  # rows × outputs, which each member keeps in memory: 160 MiB with their signs


def text_recipe(problem: Problem) -> Recipe:
    recipe = subword_network(problem)
    has_holdout = problem.has_plain_columns or problem.target.is_regression
    return recipe if has_holdout else with_judging(recipe, problem)


def with_svm(recipe: Recipe, problem: Problem, given: Collection[str]) -> Recipe:
    """A classifier of texts alone also tries a linear SVM, which does better where labels are noisy.

    Not so if a setting that the user has `given` describes the network, which is then what they want.
    """
    describes_network = any(name in given for name in (*flat(recipe.first), "most_epochs", "members"))
    if describes_network or not _suits_an_svm(problem):
        return recipe
    # The SVM fits the rows closely, so the networks need only half as long, unless they have many classes.
    epochs = flat(recipe.first)["epochs"]
    if problem.target.outputs <= _FEW_CLASSES:
        epochs = max(epochs // 2, min(epochs, _FEWEST_EPOCHS))
    return replace(recipe, candidates=(changed(recipe.first, {"epochs": epochs}), SvmSpec()))


def _suits_an_svm(problem: Problem) -> bool:
    table, outputs = problem.table, problem.target.outputs
    has_other_inputs = problem.has_plain_columns or table.photos or problem.pretrained
    if not table.texts or has_other_inputs or problem.target.is_regression:
        return False
    return outputs <= _MOST_SVM_OUTPUTS and _FEWEST_SVM_ROWS <= problem.rows <= _MOST_SVM_DUALS // outputs


def subword_network(problem: Problem) -> Recipe:
    """One network on the texts' terms, and on any other columns."""
    recipe = _mixed_network(problem) if problem.has_plain_columns else _wide_network(problem)
    recipe = recipe.changed(unaccented=True, unaccented_copies=True)
    if problem.target.is_regression:  # plain steps gain nothing here, and a wild target could upset them
        return recipe
    # Many classes need faster terms: each class has few rows to learn from.
    recipe = recipe.changed(term_rate=min(30.0, 3 * max(2, problem.target.outputs) ** 0.5))
    return recipe if problem.has_plain_columns else recipe.changed(learning_rate=0.01)


def sparse_recipe(problem: Problem) -> Recipe:
    """The columns may mean anything, so one is seldom dropped and all take Adam's steps."""
    width = problem.table.schema.width
    if width <= _NARROW:
        return muon_network(problem).changed(sparse_start=None, sparse_dropout=0.0)
    recipe, affordable_units = _wide_network(problem), _SPARSE_WEIGHTS // width
    return recipe.changed(
        sparse_dropout=0.2,
        dropout=(0.2,),
        hidden_layer_sizes=(max(8, min(_UNITS, affordable_units)),),
        members=max(1, min(recipe.holdout.members, affordable_units // _UNITS)),
    )


def _wide_network(problem: Problem) -> Recipe:
    return auto_network(
        hidden_layer_sizes=(_UNITS,),
        learning_rate=0.004,
        batch_size=32 if problem.rows < 50_000 else 64,
        epochs=min(150, max(5, round(850 / problem.rows**0.5))),  # 42 for 400 rows, 8 for 10,000
        # Classifiers gain more from every row than from stopping early. Intervals need held-out errors.
        validation_fraction=0.1 if problem.target.is_regression else 0.0,
        members=2,
        numeric_encoding="piecewise",
        categorical_encoding="embedding",
        text_encoding="subword",
        sparse_start=0.01,
        sparse_dropout=0.5,
        lazy_sparse=True,
    )


def _mixed_network(problem: Problem) -> Recipe:
    """A table's network, with fewer terms and first-layer units: a member has a weight for each pair."""
    recipe = adamw_network(problem)
    later_layers = flat(recipe.first)["hidden_layer_sizes"][1:]
    return recipe.changed(hidden_layer_sizes=(_UNITS, *later_layers), max_terms=40_000, sparse_dropout=0.5)
