"""A linear model from its coefficients: with standard errors, tests and the goodness of its fit."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.model.ensemble import Ensemble
from plainnet.model.objectives import Huber, Poisson, SquaredError
from plainnet.model.record import GoodnessOfFit, Remark
from plainnet.parameters.words import StandardErrors
from plainnet.training.linear import goodness, inference, validity
from plainnet.training.linear.assumptions import WeightKind, broken_assumption
from plainnet.training.linear.information import Information, affordable_rows, has_dispersion
from plainnet.training.linear.job import Job
from plainnet.training.linear.solvers import Penalty
from plainnet.training.linear.validity import Tests

# With a smaller variance in the count of events behind a coefficient, its estimate is far from normal.
_FEWEST_EVENTS = 2.5


@dataclass(frozen=True)
class Method:
    """How the standard errors are found."""

    kind: StandardErrors  # never "auto"
    remarks: tuple[Remark, ...] = ()  # why
    is_checked: bool = True  # False if the user vouches for the classical assumptions

    @classmethod
    def choose(cls, job: Job, theta: np.ndarray, asked: StandardErrors, weights: WeightKind) -> "Method":
        """The method for the `standard_errors` that were `asked` for, given the fitted θ."""
        if asked == "classical":
            return cls("robust") if isinstance(job.target.objective, Huber) else cls(asked, is_checked=False)
        counts: tuple[Remark, ...] = ("counts",) if weights == "counts" else ()
        if asked != "auto":
            return cls(asked, counts)
        if job.design.first.groups is not None and len(inference.cluster_keys(job.design)) < job.moments.rows:
            return cls("cluster", ("groups", *counts))
        if isinstance(job.target.objective, Huber):
            return cls("robust", counts)
        broken = broken_assumption(job, theta, weights)
        return cls("robust", (broken, *counts)) if broken else cls("classical", counts)


def with_statistics(job: Job, theta: np.ndarray, penalty: Penalty, method: Method | None) -> Ensemble:
    """The model of θ. It has standard errors if there is a `method` for them, and they are affordable."""
    target, design, objective, padded = job.target, job.design, job.target.objective, job.padded(theta)
    sums = goodness.add_up_losses(design, objective, padded, _null_model(job))
    information, ranks = None, np.count_nonzero(theta, axis=0).astype(float)
    if method and job.moments.rows <= affordable_rows(design, objective.outputs):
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
    if not method or not information:
        remarks = ("too large",) if method else ()
        return job.model(
            theta, strength, r2, None, freedom, goodness=fit, l1_ratio=penalty.l1_ratio, remarks=remarks
        )

    covariance, usual_freedom = _covariance(information, method.kind)
    tests = _tests(job, information, method, covariance, usual_freedom)
    fit = replace(fit, freedom=usual_freedom[: len(ranks)])
    if method.kind == "classical" and not has_dispersion(objective):
        fit = _with_likelihood_ratio(job, fit, sums, tests, information, method)
    elif not target.is_multiclass:
        fit = _with_wald_test(fit, tests, information, covariance, method)
    is_untested = np.isnan(fit.test) & (slopes > 0)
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
        remarks=(*method.remarks, *tests.remarks, *(["no joint test"] if is_untested.any() else [])),
    )


def _covariance(information: Information, kind: StandardErrors) -> tuple[inference.Covariance, np.ndarray]:
    """The estimate, and the (outputs,) degrees of freedom that the usual tests with it have."""
    is_least_squares = isinstance(information.objective, SquaredError)
    freedom = information.residual_freedom if is_least_squares else np.full(information.outputs, np.inf)
    if kind == "classical":
        return inference.classical_covariance(information), freedom
    if kind == "robust":
        return inference.robust_covariance(information), freedom
    clusters = inference.cluster_keys(information.design)
    freedom = np.minimum(freedom, max(len(clusters) - 1, 1))
    return inference.clustered_covariance(information, clusters), freedom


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
    if method.kind != "classical":
        is_clustered = method.kind == "cluster"
        too_few = validity.rests_on_too_few(covariance, is_clustered)
        tests = tests.without(too_few, "few clusters" if is_clustered else "few rows")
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
    """With Wald's χ² that every slope is 0, for each output that has a valid test of each of its slopes."""
    places = _slopes_of(np.arange(len(tests.errors)), information)
    theta, (wald, p) = information.scaled.T.ravel(), np.full((2, information.outputs), np.nan)
    for output, own in enumerate(places):
        if fit.test_freedom[output] < 1 or tests.withheld[own].any():
            continue
        precision = np.linalg.pinv(covariance.matrix[np.ix_(own, own)], hermitian=True)
        wald[output] = theta[own] @ precision @ theta[own]
        varying = own[covariance.bias[own] > 0]
        p[output] = validity.wald_p(
            wald[output],
            fit.test_freedom[output],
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
