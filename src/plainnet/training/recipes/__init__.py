"""The recipes for networks and blends, which fill in what the user leaves unset."""

import math
from dataclasses import replace

from plainnet.parameters.words import Effort
from plainnet.training.candidate import Candidate
from plainnet.training.recipe import Recipe
from plainnet.training.recipes.images import image_recipe
from plainnet.training.recipes.pretrained import pretrained_recipe
from plainnet.training.recipes.problem import Problem, textbook_network
from plainnet.training.recipes.tables import adamw_network, muon_network, portfolio_recipe
from plainnet.training.recipes.text import sparse_recipe, text_recipe
from plainnet.training.settings import changed, flat


def textbook_recipe(problem: Problem) -> Recipe:
    if problem.table.schema.only_images:
        return textbook_network(
            hidden_layer_sizes=(256,), optimizer="sgd", learning_rate=0.01, batch_size=128, epochs=10
        )
    return textbook_network()


def auto_recipe(problem: Problem, effort: Effort, blend: bool = False) -> Recipe:
    """Our best networks for the data, alone or for a `blend`."""
    table = problem.table
    if problem.pretrained:
        recipe = pretrained_recipe(problem)
    elif table.photos and (problem.has_plain_columns or table.texts):
        recipe = _with_and_without_pixels(problem)
    elif table.photos or table.images is not None:
        recipe = image_recipe(problem, effort)
    elif table.schema.kind == "sparse":
        recipe = sparse_recipe(problem)
    elif table.texts and problem.has_plain_columns:
        recipe = _with_and_without_text(problem, portfolio_recipe(problem, effort, blend))
    elif table.texts:
        recipe = text_recipe(problem)
    else:
        recipe = portfolio_recipe(problem, effort, blend)
    return with_effort(recipe, effort)


def without_a_race(recipe: Recipe, problem: Problem, effort: Effort) -> Recipe:
    """One network that reads every column, in place of any portfolio in the recipe."""
    if not recipe.if_noisy:
        return recipe
    return with_effort(text_recipe(problem) if problem.table.texts else adamw_network(problem), effort)


def _with_and_without_text(problem: Problem, portfolio: Recipe) -> Recipe:
    """A network that reads the text, and then the `portfolio`, which does not.

    A column of names or comments must not cost a table its best candidates, and terms would make them slow.
    The text comes first, so that it is read even if there is no time for more, or nothing to weigh them by.
    """
    with_text = text_recipe(problem)
    if portfolio.if_noisy is None:
        return with_text
    first = changed(with_text.first, {"name": "with text"})
    recipe = replace(
        portfolio,
        preparation=replace(with_text.preparation, screening=portfolio.preparation.screening),
        if_noisy=replace(portfolio.if_noisy, judge=1),
    )
    return recipe.with_lists(lambda own: [first, *(changed(each, {"unread": ("text",)}) for each in own)])


def _with_and_without_pixels(problem: Problem) -> Recipe:
    """Thousands of pixels can drown a table's few columns, so held-out rows say whether they help."""
    recipe = text_recipe(problem) if problem.table.texts else muon_network(problem)
    with_pixels = changed(recipe.first, {"name": "pixels", "learning_rate": _rate_for_pixels(problem)})
    without_pixels = changed(recipe.first, {"name": "columns", "unread": ("pixels",)})
    return replace(recipe.changed(pixels="standard_sqrt"), candidates=(with_pixels, without_pixels))


def _rate_for_pixels(problem: Problem) -> float:
    """A step moves a unit's sum by the rate for each of its inputs, so larger images need a lower one."""
    from plainnet.io.images.files import common_shape

    shapes = [common_shape(list(filter(None, photos))) for photos in problem.table.photos]
    return min(0.01, max(0.001, 12 / sum(map(math.prod, shapes))))


def with_effort(recipe: Recipe, effort: Effort) -> Recipe:
    """With fewer or more members and epochs. Members that only judge a candidate stay as they are."""
    setting = "final_members" if recipe.holdout.final_members else "members"
    members = recipe.holdout.final_members or recipe.holdout.members
    if effort == "normal":
        return recipe
    if effort == "quick":
        return recipe.changed(**{setting: min(2, members)}).with_each(_half_as_long)
    if len(recipe.candidates) > 2:  # the best effort has added candidates already
        return recipe.changed(**{setting: members * 3 // 2})
    factor = 2 if flat(recipe.first)["sparse_dropout"] else 3  # sparse weights are many
    return recipe.changed(**{setting: members * factor}).with_each(_longer_if_it_helps)


def _half_as_long(candidate: Candidate) -> Candidate:
    return changed(candidate, {"epochs": -(-flat(candidate)["epochs"] // 2)})


def _longer_if_it_helps(candidate: Candidate) -> Candidate:
    """More epochs help only a dense network that is not stopped early."""
    settings = flat(candidate)
    if settings["keep_best"] or settings["sparse_dropout"]:
        return candidate
    return changed(candidate, {"epochs": 2 * settings["epochs"]})
