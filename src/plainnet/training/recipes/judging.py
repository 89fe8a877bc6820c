"""Held-out rows for the recipes whose classifiers gain more from every row than from stopping early."""

from dataclasses import replace

from plainnet.training.settings import Problem, Settings

_ENOUGH_ROWS = 2_000  # to weigh and calibrate by
_SPARED = 0.05  # a share of the rows that a model does not miss
_FOLDS, _FEW_ROWS = 5, 2_000


def judged(settings: Settings, problem: Problem, costly: bool = False) -> Settings:
    """Of many rows, a few are held out. Otherwise fold networks judge it, and then it trains on them all.

    Few rows are all held out in turn, unless the network is `costly`.
    """
    share, settings = _ENOUGH_ROWS / problem.rows, replace(settings, calibrate=True)
    if share <= _SPARED:
        return replace(settings, validation_fraction=share, keep_best=False)
    if not problem.may_refit:
        return replace(settings, validation_fraction=min(share, 0.15))
    return replace(
        settings,
        validation_fraction=1 / _FOLDS,
        members=_FOLDS if problem.rows < _FEW_ROWS and not costly else 2,
        final_members=settings.members,
        keep_best=False,
    )
