"""Whether the rows of a cluster are more alike than the model explains, so that errors must be clustered."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, ndtr

from plainnet.datasets.groupings import SHORT_SERIES
from plainnet.training.linear.assumptions import FALSE_ALARMS, HARMLESS
from plainnet.training.linear.inference import cluster_keys, cluster_members
from plainnet.training.linear.information import FULL_LEVERAGE, FittedRows, Information, affordable_rows
from plainnet.training.linear.job import Job

# With this many more clusters than coefficients, clustering by mistake costs little, and a dependence that
# goes unseen costs more. So the check then acts on far weaker evidence.
_ENOUGH_CLUSTERS, _READINESS = 7, 15
_CHECKED_CLUSTERS = 10_000
_FALSE_ALARMS_IN_TIME = 0.05


@dataclass(frozen=True)
class Dispersion:
    """How the clusters' summed residuals vary, against what independent rows would give."""

    ratio: float
    variance: float  # of the ratio, if the rows are independent
    spare_clusters: float  # those of several observations, less the coefficients that they use up

    @property
    def chance_of_more(self) -> float:
        """Of so high a ratio, if the rows are independent."""
        shape = 1 / max(self.variance, 1e-12)
        return float(gammaincc(shape, shape * self.ratio))

    def is_harmful(self, false_alarms: float, may_be_amount: bool) -> bool:
        """`may_be_amount` is the grouping's: its rows may well be ordinary ones, that share only an age."""
        if may_be_amount or self.spare_clusters < _ENOUGH_CLUSTERS:
            return self.ratio > HARMLESS and self.chance_of_more < false_alarms
        if self.ratio > 1:
            return self.ratio > HARMLESS and self.chance_of_more < _READINESS * false_alarms
        # Residuals cancel within a cluster if its rows are the successes and the failures of one trial.
        return self.ratio < 1 / HARMLESS and 1 - self.chance_of_more < false_alarms / 2


def dependent_grouping(job: Job, theta: np.ndarray, false_alarms: float = FALSE_ALARMS) -> int | None:
    """Which of the job's groupings to cluster the errors of θ by. None if the rows pass as independent."""
    design, objective = job.design, job.target.objective
    numbers = [number for number, grouping in enumerate(job.groupings) if grouping.kind != "periods"]
    clusters = {number: cluster_keys(design, number) for number in numbers}
    clusters = {number: keys for number, keys in clusters.items() if len(keys) < job.moments.rows}
    certain = next((number for number in clusters if job.groupings[number].is_certain), None)
    doubtful = [number for number in clusters if number != certain]
    if not doubtful:
        return certain
    if job.moments.rows > affordable_rows(design, objective.outputs):
        return doubtful[0]  # too large to check, and so also to have errors
    information, harm = Information(design, objective, theta, 0.0), dict[int, float]()
    if information.is_exact(job.moments.extremes):
        return certain
    checked = cluster_dispersions(information, {number: clusters[number] for number in doubtful})
    for number, dispersions in checked.items():
        limit, may_be_amount = false_alarms / objective.outputs, job.groupings[number].may_be_amount
        harmful = [part.ratio for part in dispersions if part.is_harmful(limit, may_be_amount)]
        if harmful:
            harm[number] = max(harmful)
    return max(harm, key=harm.__getitem__, default=certain)


def follows_time(
    job: Job, theta: np.ndarray, false_alarms: float = _FALSE_ALARMS_IN_TIME
) -> np.ndarray | None:
    """(size,) bool: the coefficients whose errors are too small because residuals persist over time. Or None.

    Only a feature that itself changes slowly is harmed, by Moulton's factor. Clustering by periods would not
    mend it, since nothing bounds how long the residuals persist.
    """
    design, objective = job.design, job.target.objective
    numbers = [number for number, grouping in enumerate(job.groupings) if grouping.kind == "periods"]
    if not numbers or job.moments.rows > affordable_rows(design, objective.outputs):
        return None
    information = Information(design, objective, theta, 0.0)
    if information.is_exact(job.moments.extremes):
        return None
    periods = {number: cluster_keys(design, number) for number in numbers}
    harmed = np.zeros(information.outputs * information.columns, bool)
    limit = false_alarms / objective.outputs
    for number, dispersions in cluster_dispersions(information, periods).items():
        if ratios := [part.ratio for part in dispersions if part.chance_of_more < limit]:
            harmed |= 1 + (max(ratios) - 1) * _slowness(information, number, periods[number]) > HARMLESS
        if job.moments.rows < SHORT_SERIES:
            harmed |= _inflation_by_neighbours(information, number, periods[number], limit) > HARMLESS
    return harmed if harmed.any() else None


def _inflation_by_neighbours(
    information: Information, grouping: int, periods: np.ndarray, false_alarms: float
) -> np.ndarray:
    """(size,): the factor on each variance, if Durbin and Watson's test finds successive residuals alike.

    A short series has too few rows to fill periods, so each time is compared with the next.
    """
    shape = (information.outputs, len(periods))
    residuals, bends = np.zeros((2, *shape))
    bent_columns, influences = np.zeros((2, *shape, information.columns))
    for rows in information:
        present, members = cluster_members(rows, grouping, periods)
        for output in range(information.outputs):
            bend = rows.bends[:, output, output]
            residuals[output, present] += members @ rows.slopes[:, output]
            bends[output, present] += members @ bend
            bent_columns[output, present] += members @ (rows.X * bend[:, None])
            influences[output, present] += members @ information.influences(rows, output)
    neighbours = (np.eye(len(periods), k=1) + np.eye(len(periods), k=-1)) / 2
    factors = np.ones((information.outputs, information.columns))
    for output, bent in enumerate(bent_columns):
        # (periods, periods): that of the residuals of independent rows, but for the size of the noise
        covariance = np.diag(bends[output]) - bent @ information.own_inverse(output) @ bent.T
        if np.trace(covariance) <= 2 * bends[output].mean():  # the fit leaves the periods next to no freedom
            continue
        covariance /= np.trace(covariance)
        expected = np.trace(neighbours @ covariance)
        deviations = neighbours @ covariance - expected * covariance
        variance = 2 * np.trace(deviations @ deviations) / (1 + 2 * np.square(covariance).sum())
        excess = _serial_correlation(residuals[output, :, None])[0] - expected
        if variance > 0 and ndtr(-excess / np.sqrt(variance)) < false_alarms:
            factors[output] += 2 * excess * _serial_correlation(influences[output])
    return factors.ravel()


def _serial_correlation(series: np.ndarray) -> np.ndarray:
    """(columns,): of each column of (periods, columns) with itself one period later, about 0."""
    series = series / np.abs(series).max(axis=0).clip(min=1e-300)
    return (series[1:] * series[:-1]).sum(axis=0) / np.square(series).sum(axis=0).clip(min=1e-300)


def _slowness(information: Information, grouping: int, periods: np.ndarray) -> np.ndarray:
    """(size,): how alike a period's rows are in their influence on each coefficient, from about 0 to 1."""
    sums = np.zeros((information.outputs, len(periods), information.columns))
    squares, sizes = np.zeros((information.outputs, information.columns)), np.zeros(len(periods))
    for rows in information:
        present, members = cluster_members(rows, grouping, periods)
        sizes[present] += members @ rows.copies
        for output in range(information.outputs):
            influences = information.influences(rows, output)
            sums[output, present] += members @ (influences * np.sqrt(rows.copies)[:, None])
            squares[output] += np.square(influences).sum(axis=0)
    between = (np.square(sums) / sizes[:, None]).sum(axis=1) / squares.clip(min=1e-300)
    by_chance = len(periods) / sizes.sum()
    return ((between - by_chance) / max(1 - by_chance, 1e-9)).ravel()


def cluster_dispersions(
    information: Information, clusters: Mapping[int, np.ndarray]
) -> dict[int, list[Dispersion]]:
    """For each grouping with its `clusters`: one for each output whose clusters are not fitted exactly."""
    # The keys are hashes, so the lowest are a random sample.
    sums = {
        number: _ClusterSums(information, number, keys[:_CHECKED_CLUSTERS])
        for number, keys in clusters.items()
    }
    unit = 0.0  # of the residuals, so that their fourth powers stay finite
    for rows in information:
        unit = unit or float(np.abs(rows.slopes).max(initial=0))
        residuals = rows.slopes / (unit or 1.0)
        leverages = np.einsum("ikk->ik", information.leverages(rows)).clip(max=FULL_LEVERAGE)
        variances = np.square(residuals) / rows.copies[:, None] / (1 - leverages)
        for grouping_sums in sums.values():
            grouping_sums.add(rows, residuals, variances)
    return {number: list(grouping_sums.dispersions()) for number, grouping_sums in sums.items()}


class _ClusterSums:
    """Over each of some clusters' observations. The arrays are (clusters, outputs)."""

    def __init__(self, information: Information, grouping: int, clusters: np.ndarray) -> None:
        self.information, self.grouping, self.clusters = information, grouping, clusters
        shape = (len(clusters) + 1, information.outputs)  # the last gathers the rows of all other clusters
        self.residuals, self.variances, self.squared_variances, self.sizes, self.bends = np.zeros((5, *shape))
        self.bent_columns = np.zeros((*shape, information.columns))  # X times the curvature

    def add(self, rows: FittedRows, residuals: np.ndarray, variances: np.ndarray) -> None:
        """`residuals` and `variances` are (rows, outputs), and each is of all the row's observations."""
        present, members = cluster_members(rows, self.grouping, self.clusters)
        bends = np.einsum("ikk->ik", rows.bends)
        self.residuals[present] += members @ residuals
        self.variances[present] += members @ variances
        self.squared_variances[present] += members @ (np.square(variances) / rows.copies[:, None])
        self.sizes[present] += members @ rows.counts
        self.bends[present] += members @ bends
        for output in range(self.information.outputs):
            self.bent_columns[present, output] += (members * bends[:, output]) @ rows.X

    def dispersions(self) -> Iterator[Dispersion]:
        for output in range(self.information.outputs):
            part = (slice(-1), output)
            bent, variances = self.bent_columns[part], self.variances[part]
            # The fit absorbs a share of each cluster's sum: the leverage of its mean.
            quadratic = ((bent @ self.information.own_inverse(output)) * bent).sum(axis=1)
            left = (1 - quadratic / self.bends[part].clip(min=1e-300)).clip(0)
            spare, expected = left[self.sizes[part] > 1].sum(), left @ variances
            if spare > 0.5 and expected > 0:
                variance = 2 * left @ (np.square(variances) - self.squared_variances[part]) / expected**2
                yield Dispersion(np.square(self.residuals[part]).sum() / expected, variance, spare)
