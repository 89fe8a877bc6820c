"""For series in time order: candidates that read each series' past, and a control that does not."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.series import SERIES_KINDS
from plainnet.encoders.series.table import series_to_follow
from plainnet.model.target import Target
from plainnet.training.candidate import Candidate
from plainnet.training.recipe import Recipe
from plainnet.training.settings import changed

# What a series' past says better. Through these, a network could tell one past week from another.
_REPLACED = ("dates", "seasons", "statistics")
# The scout knows no baselines, so what it finds is for the control alone.
_SCREENED = ("operands", "generated", "combinations")
# All the rows of one date share its surprises, so there is far less to learn from than the rows suggest.
_GENTLE = {"weight_decay": 0.6, "bin_rate": 0.05, "category_dropout": 0.15}


def series_in(data: Dataset, target: Target, recipe: Recipe) -> tuple[str, ...] | None:
    """The columns that name the series, if the data has any that the recipe can follow."""
    return series_to_follow(_sample(data, target.exposure), recipe.preparation.encodings, target.outputs)


def has_series(data: Dataset) -> bool:
    """Whether the recipe for tables could follow series of numbers in the data."""
    encodings = Encodings(categorical="embedding", level_statistics=True)
    return series_to_follow(_sample(data), encodings, prod(data.y.shape[1:])) is not None


def _sample(data: Dataset, exposure: str = "") -> Sample:
    time_column = data.keys.by.name if data.keys else ""
    return Sample(data.table, times=data.times, time_column=time_column, exposure=exposure)


def _following(candidate: Candidate) -> Candidate:
    """What a baseline leaves over is mostly noise, so a late epoch must really be the best to be kept."""
    return changed(candidate, {"unread": (*candidate.unread, *_REPLACED, *_SCREENED), "keep_slack": 0.0})


def series_recipe(recipe: Recipe, names: tuple[str, ...]) -> Recipe:
    """The recipe's candidates with the series' past, and then a control for each set of inputs among them.

    A control is the first network that reads those inputs, as it was.
    """

    def with_controls(candidates: Sequence[Candidate]) -> list[Candidate]:
        firsts: dict[tuple[str, ...], Candidate] = {}
        for network in (candidate for candidate in candidates if not candidate.auxiliary):
            firsts.setdefault(network.unread, network)
        followers = (changed(each, _GENTLE) if each in firsts.values() else each for each in candidates)
        controls = (
            changed(first, {"name": _control_name(first, len(firsts)), "unread": (*unread, *SERIES_KINDS)})
            for unread, first in firsts.items()
        )
        return [*map(_following, followers), *controls]

    return replace(recipe.changed(series=names).with_lists(with_controls), on_trial=SERIES_KINDS)


def _control_name(first: Candidate, controls: int) -> str:
    return "without series" if controls == 1 else f"{first.name}, without series"
