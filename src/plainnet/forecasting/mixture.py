"""The fitted candidates with their weights and bands, and the fit that makes them."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.forecasting.bands import Bands, Distribution
from plainnet.forecasting.candidates import Budget, Candidate, Spec, train_network, training_rows
from plainnet.forecasting.events import values_at_events
from plainnet.forecasting.panel import Panel, Windows
from plainnet.forecasting.recipe import BUDGETS, candidate_specs
from plainnet.forecasting.sampling import held_out_steps, judging_windows
from plainnet.forecasting.weights import Trial, weigh
from plainnet.parameters.words import Effort
from plainnet.support.errors import DivergenceError, ensure, notice
from plainnet.training.runtime import Runtime

OnProgress = Callable[[float, str], None]  # takes the share of the fit that is done, and what is under way

# Before any evidence. A network's share rises to 1 with the values that it trains on.
_PRIOR_SHARES = {"seasonal naive": 0.3, "theta": 3.0, "damped trend": 1.75, "intermittent": 0.2}
_VALUES_FOR_HALF_A_SHARE = 300
_SHARE_IF_BLIND = 0.25  # that a statistical method keeps beside known columns, which it cannot read


@dataclass(frozen=True)
class Standing:
    """How a candidate did on the held-out windows, and the weights that it got."""

    spec: Spec
    loss: float | None  # the mean absolute scaled error. None if there were no such windows
    median_weight: float
    mean_weight: float


@dataclass(frozen=True, eq=False)
class Mixture:
    standings: tuple[Standing, ...]  # of every candidate that was tried
    candidates: tuple[Candidate, ...]  # those that have weight, in the same order
    bands: Bands

    def __post_init__(self) -> None:
        chosen = _with_weight(self.standings)
        ensure(
            [standing.spec for standing in chosen] == [candidate.spec for candidate in self.candidates]
            and np.allclose(_weights(chosen).sum(axis=1), 1),
            "The candidates do not match their weights.",
        )

    def forecast(self, windows: Windows, floors: np.ndarray, threads: int) -> tuple[np.ndarray, Distribution]:
        """The (windows, horizon) means, and the distributions whose quantiles `bands` gives.

        `floors`, (series,), are the lowest values that may be forecast: 0, or minus infinity.
        """
        forecasts = _forecasts(self.candidates, windows, floors, threads)
        medians, levels, doubts = _combined(forecasts, _weights(_with_weight(self.standings)))
        at_events = np.maximum(values_at_events(windows, medians), floors[windows.series, None])
        medians, levels = (np.where(np.isnan(at_events), values, at_events) for values in (medians, levels))
        distribution = self.bands.around(windows, medians, levels, doubts)
        means = levels + self.bands.surprises(distribution)
        return np.maximum(means, floors[windows.series, None]), distribution


def fit_mixture(
    panel: Panel, floors: np.ndarray, effort: Effort, seed: int, runtime: Runtime, show: OnProgress
) -> Mixture:
    """Judge the candidates on every series' last steps, then train those with weight on all steps."""
    specs, budget = candidate_specs(panel, effort), BUDGETS[effort]
    held_out = held_out_steps(panel)
    earlier = panel.until(panel.lengths - held_out)
    first_half = runtime.with_part_of_the_time(2)
    judged = _fit_all(specs, earlier, budget, seed, first_half, lambda done, name: show(done / 2, name))
    windows = judging_windows(panel, held_out, np.random.default_rng(seed))
    trial = Trial(windows, _forecasts(judged, windows, floors, runtime.threads))
    standings = _standings([candidate.spec for candidate in judged], trial, earlier)
    bands = Bands.fit(trial, *_combined(trial.forecasts, _weights(standings)))

    chosen = [standing.spec for standing in _with_weight(standings)]
    refitted = _fit_all(chosen, panel, budget, seed, runtime, lambda done, name: show((1 + done) / 2, name))
    # If time ran out, a network that has not seen the last steps still forecasts from them.
    by_spec = {candidate.spec: candidate for candidate in (*judged, *refitted)}
    return Mixture(standings, tuple(by_spec[spec] for spec in chosen), bands)


def _fit_all(
    specs: Sequence[Spec], panel: Panel, budget: Budget, seed: int, runtime: Runtime, show: OnProgress
) -> list[Candidate]:
    """The candidates that there is data and time for."""
    networks = [spec for spec in specs if not spec.is_statistical]
    candidates = [Candidate(spec) for spec in specs if spec.is_statistical]
    slowest = 0.0
    for number, (spec, data) in enumerate(_with_rows(networks, panel, budget, seed, runtime.threads)):
        start = time.monotonic()
        if runtime.deadline is not None and start + slowest > runtime.deadline:
            break
        show(number / len(networks), spec.name)
        try:
            candidates += [train_network(spec, data, budget, seed + number, runtime)] if data else []
        except DivergenceError:
            notice(f"The forecaster goes without its {spec.name}, whose training diverged.")
        slowest = max(slowest, time.monotonic() - start)
    return candidates


def _with_rows(
    specs: Sequence[Spec], panel: Panel, budget: Budget, seed: int, threads: int
) -> Iterator[tuple[Spec, Dataset | None]]:
    """Each network with its training rows. With a second thread, the next one's are made in the meantime."""

    def rows_of(number: int) -> Dataset | None:
        return training_rows(specs[number], panel, budget, seed + number)

    with ThreadPoolExecutor(1) as helper:
        ahead = None
        for number, spec in enumerate(specs):
            rows = ahead.result() if ahead else rows_of(number)
            ahead = helper.submit(rows_of, number + 1) if threads > 1 and number + 1 < len(specs) else None
            yield spec, rows


def _standings(specs: Sequence[Spec], trial: Trial, trained_on: Panel) -> tuple[Standing, ...]:
    values = trained_on.lengths.sum()
    trust = values / (values + _VALUES_FOR_HALF_A_SHARE)
    blind = _SHARE_IF_BLIND**trust if trained_on.known else 1.0
    prior = np.array([_PRIOR_SHARES[spec.method] * blind if spec.is_statistical else trust for spec in specs])
    # The median of sales lies below their mean, so a mean that is to add up takes nothing from a median.
    # The network for the mean then has the shares of all the networks.
    is_network = np.array([not spec.is_statistical for spec in specs])
    is_mean = np.array([spec.loss == "squared_error" for spec in specs])
    prior_of_means = np.where(is_network, prior[is_network].sum(), prior) * is_mean
    median_weights, mean_weights = weigh(trial, prior, power=1), weigh(trial, prior_of_means, power=2)
    losses = trial.losses.tolist() if len(trial.windows) else [None] * len(specs)
    return tuple(map(Standing, specs, losses, median_weights.tolist(), mean_weights.tolist()))


def _with_weight(standings: Sequence[Standing]) -> list[Standing]:
    return [standing for standing in standings if standing.median_weight or standing.mean_weight]


def _weights(standings: Sequence[Standing]) -> np.ndarray:
    """(2, candidates): for the median, and for the mean."""
    return np.array([[standing.median_weight, standing.mean_weight] for standing in standings]).T


def _forecasts(
    candidates: Sequence[Candidate], windows: Windows, floors: np.ndarray, threads: int
) -> np.ndarray:
    """(candidates, windows, horizon)."""
    forecasts = np.stack([candidate.forecast(windows, threads) for candidate in candidates])
    return np.maximum(forecasts, floors[windows.series, None], out=forecasts)


def _combined(forecasts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (windows, horizon) medians and means, and the candidates' mean distance from the median."""
    medians, means = np.tensordot(weights, forecasts, 1)
    distances = sum(
        weight * np.abs(forecast - medians)
        for weight, forecast in zip(weights.mean(axis=0), forecasts, strict=True)
    )
    # At one step they may agree by chance, so half is that over the whole horizon.
    return medians, means, (distances + np.mean(distances, axis=1, keepdims=True)) / 2
