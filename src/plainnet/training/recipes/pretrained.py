"""The "auto" recipe where a pretrained encoder gives features. See docs/pretrained.md."""

from dataclasses import replace

from plainnet.training.candidate import Candidate
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.judging import with_judging
from plainnet.training.recipes.problem import Problem, auto_network
from plainnet.training.recipes.text import subword_network
from plainnet.training.settings import changed, flat

_RATE_BESIDE_TERMS = 0.003


def pretrained_recipe(problem: Problem) -> Recipe:
    """The encoder's features, subwords, and both. The likeliest is first."""
    recipe, has_texts = subword_network(problem), bool(problem.table.texts)
    subwords = recipe.first
    if problem.has_plain_columns:
        features, both = changed(subwords, {"term_rate": 0.0}), subwords
    else:
        # The terms' rate is a multiple of the layers', and stays what it was.
        term_rate = flat(subwords)["term_rate"] * flat(subwords)["learning_rate"] / _RATE_BESIDE_TERMS
        features = _head(problem)
        both = changed(
            subwords, {"learning_rate": _RATE_BESIDE_TERMS, "term_rate": term_rate, "weight_decay": 0.3}
        )
    candidates = [changed(both, {"name": "both"})] if has_texts else []
    candidates.append(changed(features, {"name": "pretrained", "unread": ("text",)}))
    if has_texts or problem.has_plain_columns:
        candidates.append(
            changed(subwords, {"name": "subwords" if has_texts else "columns", "unread": ("pretrained",)})
        )
    recipe = replace(recipe, candidates=tuple(candidates))
    return recipe if problem.has_plain_columns else with_judging(recipe, problem)


def _head(problem: Problem) -> Candidate:
    """The network above an encoder's features alone."""
    batch_size = 32 if problem.rows < 2_000 else 128
    return auto_network(
        hidden_layer_sizes=(256,),
        dropout=(0.5,),
        learning_rate=0.015,
        weight_decay=0.1,
        batch_size=batch_size,
        epochs=problem.epochs_for(600, batch_size, fewest=12, most=60),
    ).first
