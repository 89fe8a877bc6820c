"""The candidates that a forecaster tries, and how long it trains them. See docs/forecasts.md."""

from plainnet.forecasting.calendar import choose_cycles
from plainnet.forecasting.candidates import Budget, Spec
from plainnet.forecasting.inputs import LONGEST_SHORT_SEASON
from plainnet.forecasting.panel import Panel
from plainnet.parameters.words import Effort

BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(rows=20_000, passes=6, members=1),
    "normal": Budget(rows=50_000, passes=8, members=2),
    "best": Budget(rows=100_000, passes=8, members=6),
}

_LONGEST_WINDOW = 400  # steps


def candidate_specs(panel: Panel, effort: Effort) -> list[Spec]:
    """In the order in which a time limit lets them be trained."""
    cycles = choose_cycles(panel)
    specs = [
        Spec("seasonal naive", "seasonal naive"),
        Spec("theta", "theta"),
        Spec("damped trend", "damped trend"),
        Spec("intermittent", "intermittent"),
        Spec("step network", "steps", 0, cycles, "absolute_error"),
        Spec("step network for the mean", "steps", 0, cycles, "squared_error"),
        Spec("long network of changes", "changes", _window(panel, 4), cycles, "absolute_error"),
        Spec("short network", "levels", _window(panel, 2), cycles, "absolute_error"),
    ]
    if not (panel.values < 0).any():
        specs.insert(4, Spec("step network on logarithms", "log steps", 0, cycles, "absolute_error"))
    if effort != "quick":
        specs += [
            Spec("long network", "levels", _window(panel, 3), cycles, "absolute_error"),
            Spec("linear model", "linear", _window(panel, 4), (), "absolute_error"),
        ]
    return specs


def _window(panel: Panel, horizons: int) -> int:
    """So many horizons, and at least as many short seasons. The longest windows reach the next season too."""
    seasons = panel.timeline.frequency.seasons
    steps = horizons * max(panel.horizon, seasons[0] if seasons[0] <= LONGEST_SHORT_SEASON else 0, 3)
    if horizons > 2 and seasons[-1] < _LONGEST_WINDOW / 2 and len(seasons) > 1:
        steps = max(steps, (horizons - 2) * seasons[-1])
    return min(steps, _LONGEST_WINDOW)
