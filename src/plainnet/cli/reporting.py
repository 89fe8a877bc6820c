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
    from plainnet.api.labelled import Labelled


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
        self,
        estimator: Any,
        data: "Labelled",
        rows: int,
        training: "Labelled | None" = None,
        training_rows: int = 0,
        remark: str = "",
    ) -> None:
        """`data` and `training` may be samples, of `rows` and `training_rows` rows."""
        from plainnet.evaluation.scored import score_rows
        from plainnet.report.model_report import Run, write_report
        from plainnet.support.cores import thread_count

        parameters = estimator.get_params(deep=False)
        scored = score_rows(estimator.model_, data.rows, data.y, thread_count(parameters.get("n_jobs")))
        seen = None if training is None else (training.rows, training.y)
        if rows > len(data.y):
            remark = f"Those are a sample of the {rows:,} that the command scored. {remark}".strip()
        write_report(scored, Run(parameters, self.command, seen, remark, training_rows), self.path)
        self.announce()

    def announce(self) -> None:
        tell(f"Wrote the report {self.path}.")


def report_flag(
    context: Context,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report, as one HTML page.")] = None,
) -> Report | None:
    return None if report is None else Report(report, shlex.join(["plainnet", *context.obj]))
