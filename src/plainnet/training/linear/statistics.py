"""A linear model from its coefficients: with standard errors, tests and the goodness of its fit."""

from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np
from scipy.special import fdtrc

from plainnet.model.ensemble import Ensemble
from plainnet.model.objectives import AbsoluteError, Huber, Poisson, SquaredError
from plainnet.model.record import GoodnessOfFit, Remark
from plainnet.parameters.words import StandardErrors
from plainnet.training.linear import goodness, inference, validity
from plainnet.training.linear.assumptions import WeightKind, broken_assumption
from plainnet.training.linear.dependence import cluster_dispersions, dependent_grouping, follows_time
from plainnet.training.linear.information import Information, affordable_rows, has_dispersion
from plainnet.training.linear.job import Job
from plainnet.training.linear.solvers import Penalty
from plainnet.training.linear.validity import Tests

# With a smaller variance in the count of events behind a coefficient, its estimate is far from normal.
_FEWEST_EVENTS = 2.5
_MOST_CLUSTER_SUMS = 20_000_000  # which bounds the memory of clusters that the user did not ask for
_MANY_INPUTS = 40  # in a tally. With fewer, clustering would leave many of its coefficients with no test


@dataclass(frozen=True)
class Method:
    """How the standard errors are found."""

    kind: Literal["classical", "robust", "cluster", "quasi"]
    remarks: tuple[Remark, ...] = ()  # why
    is_checked: bool = True  # False if the user vouches for the classical assumptions
    grouping: int = 0  # for clustered or quasi-binomial errors: which of the job's
    follows_time: np.ndarray | None = None  # as the function of that name gives it

    @classmethod
    def choose(cls, job: Job, theta: np.ndarray, asked: StandardErrors, weights: WeightKind) -> "Method":
        """The method for the `standard_errors` that were `asked` for, given the fitted θ."""
        if asked == "classical":
            return cls("robust") if isinstance(job.target.objective, Huber) else cls(asked, is_checked=False)
        counts: tuple[Remark, ...] = ("counts",) if weights == "counts" else ()
        if asked != "auto":
            return cls(asked, counts)
        method = cls._suiting(job, theta, weights)
        return replace(method, remarks=(*method.remarks, *counts), follows_time=follows_time(job, theta))

    @classmethod
    def _suiting(cls, job: Job, theta: np.ndarray, weights: WeightKind) -> "Method":
        """The kind that the rows bear out."""
        if (grouping := dependent_grouping(job, theta)) is not None:
            if _is_small_tally(job, grouping):
                return cls("quasi", ("dispersed tally",), grouping=grouping)
            return cls("cluster", (cast(Remark, job.groupings[grouping].kind),), grouping=grouping)
        if isinstance(job.target.objective, Huber):
            return cls("robust")
        broken = broken_assumption(job, theta, weights)
        return cls("robust", (broken,)) if broken else cls("classical")


def _is_small_tally(job: Job, grouping: int) -> bool:
    """Whether the rows count the classes of a few inputs, by which this grouping clusters them."""
    counts_classes = job.is_tally and not job.target.is_regression and job.class_weights is None
    is_by_inputs = job.groupings[grouping].kind == "equal inputs"
    return (
        counts_classes and is_by_inputs and len(inference.cluster_keys(job.design, grouping)) < _MANY_INPUTS
    )


def with_statistics(job: Job, theta: np.ndarray, penalty: Penalty, method: Method | None) -> Ensemble:
    """The model of θ. It has standard errors if there is a `method` for them, and they are affordable."""
    target, design, objective, padded = job.target, job.design, job.target.objective, job.padded(theta)
    sums = goodness.add_up_losses(design, objective, padded, _null_model(job))
    information, ranks = None, np.count_nonzero(theta, axis=0).astype(float)
    if method and _is_affordable(job, method):
        information = Information(design, objective, theta, penalty.ridge)
        ranks = information.ranks
        if target.is_multiclass and penalty.ridge:  # only the penalty settles a slope's sum over the classes
            ranks = ranks - design.first.width / objective.outputs
    ranks = ranks.sum(keepdims=True).round() if target.is_multiclass else ranks.round()
    slopes = ranks - job.intercept * (objective.outputs - 1 if target.is_multiclass else 1)
    is_least_squares = isinstance(objective, SquaredError)
    fit = GoodnessOfFit(
        sums.rows,
        ranks,
        goodness.log_likelihood(design, objective, padded, sums, ranks),
        np.full(target.width, np.nan),
        slopes,
        sums.rows - ranks if is_least_squares else np.full(len(ranks), np.inf),
    )
    strength = penalty.strength * (1 if target.is_regression else 2)
    r2 = _explained(sums.loss, sums.null_loss, target.is_regression)
    freedom = int((sums.rows - ranks).min()) if target.is_regression else None
    remarks: tuple[Remark, ...]
    if not method or not information:
        never_has_errors = penalty.lasso or isinstance(objective, AbsoluteError)
        remarks = ("too large",) if method else () if never_has_errors else ("no optimum",)
        return job.model(
            theta, strength, r2, None, freedom, goodness=fit, l1_ratio=penalty.l1_ratio, remarks=remarks
        )

    covariance, usual_freedom = _covariance(information, method)
    tests = _tests(job, information, method, covariance, usual_freedom)
    fit = replace(fit, freedom=usual_freedom[: len(ranks)])
    lack: Remark  # what the joint test lacks, if it is null though each slope has a test
    if method.kind == "classical" and not has_dispersion(objective):
        fit = _with_likelihood_ratio(job, fit, sums, tests, information, method)
        lack = "few events for the slopes"
    else:
        fit, lack = _with_wald_test(fit, tests, information, covariance, method), "too few for the slopes"
    remarks = (*method.remarks, *tests.remarks)
    if (np.isnan(fit.test) & (slopes > 0)).any():
        has_untested_slope = _slopes_of(tests.withheld, information).any()
        remarks += ("untested slope" if has_untested_slope else lack,)
    return job.model(
        theta,
        strength,
        r2,
        tests.errors.reshape(objective.outputs, -1).T,
        freedom,
        goodness=replace(fit, test=fit.test / slopes.clip(1)) if is_least_squares else fit,
        inflation=goodness.variance_inflation(design),
        l1_ratio=penalty.l1_ratio,
        standard_errors=method.kind,
        error_freedom=job.padded(tests.freedom.reshape(objective.outputs, -1).T),
        remarks=remarks,
        cluster_column=job.groupings[method.grouping].column if "repeated value" in remarks else "",
    )


def _is_affordable(job: Job, method: Method) -> bool:
    design, outputs = job.design, job.target.objective.outputs
    if job.moments.rows > affordable_rows(design, outputs):
        return False
    if method.kind != "cluster" or job.groupings[method.grouping].kind == "groups":
        return True
    clusters = len(inference.cluster_keys(design, method.grouping))
    return clusters * outputs * (design.first.width + 1) <= _MOST_CLUSTER_SUMS


def _covariance(information: Information, method: Method) -> tuple[inference.Covariance, np.ndarray]:
    """The estimate, and the (outputs,) degrees of freedom that the usual tests with it have."""
    is_least_squares = isinstance(information.objective, SquaredError)
    freedom = information.residual_freedom if is_least_squares else np.full(information.outputs, np.inf)
    if method.kind == "classical":
        return inference.classical_covariance(information), freedom
    if method.kind == "robust":
        robust = inference.robust_covariance(information)
        if "uneven spread" in method.remarks:  # HC3 is known to be too large only where the spread is even
            robust = replace(robust, bias=robust.bias.clip(max=1))
        return robust, freedom
    clusters = inference.cluster_keys(information.design, method.grouping)
    if method.kind == "quasi":
        dispersions = cluster_dispersions(information, {method.grouping: clusters})[method.grouping]
        ratio, variance = np.mean([(part.ratio, part.variance) for part in dispersions] or [(1, 2)], axis=0)
        freedom = np.full(information.outputs, 2 / variance)  # that of a χ² which is as uncertain
        classical = inference.classical_covariance(information)
        return inference.quasi_covariance(classical, ratio, freedom[0]), freedom
    freedom = np.minimum(freedom, max(len(clusters) - 1, 1))
    return inference.clustered_covariance(information, method.grouping, clusters), freedom


def _tests(
    job: Job, information: Information, method: Method, covariance: inference.Covariance, freedom: np.ndarray
) -> Tests:
    """Each coefficient's test, corrected or withheld where the usual one would not be valid."""
    errors = information.errors(covariance.matrix)
    undetermined = information.inverse.leaves_open(information.readings)
    tests = Tests(
        np.where(undetermined, np.nan, errors),
        freedom.repeat(information.columns),
        np.zeros(len(errors), bool),
        ("collinear",) if undetermined.any() else (),
    )
    if information.penalty.any():
        tests = tests.without(validity.shrunk_coefficients(information, errors), "penalty")
    if not method.is_checked:
        return tests
    if method.follows_time is not None:
        tests = tests.without(method.follows_time, "over time")
    if method.kind != "classical":
        too_few = validity.rests_on_too_few(covariance, is_clustered=method.kind == "cluster")
        tests = tests.without(too_few, "few rows" if method.kind == "robust" else "few clusters")
    if not has_dispersion(information.objective):
        rates = _event_variances(job, information).repeat(information.columns)
        events = inference.effective_observations(information) * rates
        tests = tests.without(events < _FEWEST_EVENTS, "few events")
    return tests.corrected(covariance)


def _event_variances(job: Job, information: Information) -> np.ndarray:
    """(outputs,): the variance of one observation's class or count, if no slope matters."""
    means = job.moments.target_means
    if not job.target.is_regression:
        return means * (1 - means)
    events = np.zeros(len(means))
    for problem in job.design:
        counts = problem.weights > 0 if problem.counts is None else problem.counts
        events += counts @ np.nan_to_num(
            problem.targets * (1 if problem.exposure is None else problem.exposure)
        )
    # A smaller unit, as of a rate, makes no fewer events: it shows as a dispersion under 1.
    return (
        events
        / information.observations
        / (information.pearson / information.residual_freedom).clip(1e-300, 1)
    )


def _slopes_of(values: np.ndarray, information: Information) -> np.ndarray:
    """(outputs, slopes), from a flat array."""
    return values.reshape(information.outputs, -1)[:, int(information.scaling.intercept) :]


def _with_likelihood_ratio(
    job: Job, fit: GoodnessOfFit, sums: goodness.Sums, tests: Tests, information: Information, method: Method
) -> GoodnessOfFit:
    """With the test that every slope is 0, where the likelihood is trusted."""
    doubling = 1 if isinstance(job.target.objective, Poisson) else 2  # a deviance is doubled already
    invalid = _slopes_of(tests.withheld, information).any(axis=1)
    if method.is_checked:
        events = information.observations * _event_variances(job, information)
        invalid |= events < _FEWEST_EVENTS * (information.ranks - job.intercept)
    if job.target.is_multiclass:
        invalid = invalid.any(keepdims=True)
    return replace(fit, test=np.where(invalid, np.nan, doubling * (sums.null_loss - sums.loss)))


def _with_wald_test(
    fit: GoodnessOfFit,
    tests: Tests,
    information: Information,
    covariance: inference.Covariance,
    method: Method,
) -> GoodnessOfFit:
    """With Wald's χ² that every slope is 0, for each target that has a valid test of each of its slopes."""
    places = _slopes_of(np.arange(len(tests.errors)), information)
    contrasts = np.eye(places.shape[1])
    if len(fit.test) < information.outputs:  # softmax has one test, of each class's slopes less the last's
        classes = np.eye(information.outputs)
        places, contrasts = places.reshape(1, -1), np.kron(classes[:-1] - classes[-1], contrasts)
    theta, (wald, p) = information.scaled.T.ravel(), np.full((2, len(places)), np.nan)
    for output, own in enumerate(places):
        if fit.test_freedom[output] < 1 or tests.withheld[own].any():
            continue
        slopes, count = contrasts @ theta[own], fit.test_freedom[output]
        spread = contrasts @ covariance.matrix[np.ix_(own, own)] @ contrasts.T
        wald[output] = slopes @ np.linalg.pinv(spread, hermitian=True) @ slopes
        if method.kind == "quasi":  # only one factor of the covariance is estimated, so this is F
            p[output] = fdtrc(count, fit.freedom[output], wald[output] / count)
            continue
        varying = own[covariance.bias[own] > 0]
        p[output] = validity.wald_p(
            wald[output],
            count,
            fit.freedom[output],
            covariance.bias[varying],
            covariance.freedom[varying],
        )
    if not method.is_checked:
        return replace(fit, test=wald)
    return replace(fit, test=np.where(np.isnan(p), np.nan, wald), test_p=p)


def _explained(loss: np.ndarray, null_loss: np.ndarray, is_regression: bool) -> np.ndarray:
    """The share of the null model's loss that is gone: for each numeric target, or over all labels."""
    if not is_regression:
        loss, null_loss = loss.sum(keepdims=True), null_loss.sum(keepdims=True)
    return 1 - np.divide(loss, null_loss, out=np.full(len(loss), np.nan), where=null_loss > 0)


def _null_model(job: Job) -> np.ndarray:
    """The outputs of the best model that has no slopes."""
    objective, means = job.target.objective, job.moments.target_means
    if not job.intercept:
        return np.zeros(objective.outputs)
    if job.target.error == "mae":
        return objective.constant_guess(job.design.first.targets, job.design.first.weights)
    if objective.link == "identity":
        return means
    return np.log(
        means.clip(min=1e-300) / ((1 - means).clip(min=1e-300) if objective.link == "sigmoid" else 1)
    )
