"""Which page a trial gets. What draws it is slow to import, and waits until the page is asked for."""

from functools import partial
from typing import Any

from plainnet.evaluation.result import Evaluation, PageWriter
from plainnet.evaluation.trial import Trial
from plainnet.report.run import Run
from plainnet.support.files import PathLike


def page_for(trial: Trial, run: Run) -> PageWriter:
    return partial(_write, trial, run)


def _write(trial: Trial, run: Run, evaluation: Evaluation, path: PathLike | None) -> Any:
    """Only plainnet's own models can be looked into. Any other's page has what follows from its answers."""
    from plainnet.report.evaluations import write_plain_report
    from plainnet.report.model_report import write_report

    if any(scored.target.labels == trial.target.labels for scored in trial.first.fits):
        return write_report(evaluation, trial, run, path)
    return write_plain_report(evaluation, trial, run, path)
