"""The `--report` flag, which several commands share."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from plainnet.cli.output import tell
from plainnet.support.errors import require
from plainnet.support.files import check_output

if TYPE_CHECKING:
    from plainnet.datasets.dataset import Dataset
    from plainnet.evaluation.scored import Scoring


@dataclass(frozen=True)
class Report:
    path: Path
    command: str

    def check(self, *inputs: Path | None, out: Path | None = None) -> None:
        check_output(self.path, inputs)
        require(
            out is None or out.expanduser().resolve() != self.path.expanduser().resolve(),
            "--out and --report name the same file. Give each its own.",
        )

    def on_model(
        self, estimator: Any, scoring: "Scoring", training: "Dataset | None" = None, remark: str = ""
    ) -> None:
        from plainnet.report.model_report import Run, write_report

        run = Run(estimator.get_params(deep=False), self.command, training, remark, scoring.rows)
        write_report(estimator.model_, scoring.sample, run, self.path)
        self.announce()

    def announce(self) -> None:
        tell(f"Wrote the report {self.path}.")


def report_flag(
    context: Context,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report, as one HTML page.")] = None,
) -> Report | None:
    return None if report is None else Report(report, shlex.join(["plainnet", *context.obj]))
