"""The `--report` flag, which several commands share."""

import csv
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from plainnet.cli.output import tell
from plainnet.support.errors import require
from plainnet.support.files import check_output

if TYPE_CHECKING:
    from plainnet.datasets.dataset import Dataset
    from plainnet.evaluation.result import Evaluation, PageWriter
    from plainnet.evaluation.trial import Trial


@dataclass(frozen=True)
class Report:
    path: Path
    command: str
    class_names: tuple[str, ...] | None = None
    id_column: str | None = None

    def check(self, *inputs: Path | None) -> None:
        check_output(self.path, inputs)

    def check_class_names(self, training: "Dataset") -> None:
        """So that wrong names are refused before training, and not after it."""
        from plainnet.evaluation.scored import named_outputs
        from plainnet.training.targets import fit_target

        if self.class_names:
            named_outputs(fit_target(training), self.class_names)

    def write(self, evaluation: "Evaluation") -> None:
        evaluation.report(self.path)
        self.announce()

    def announce(self) -> None:
        tell(f"Wrote the report {self.path}.")


def model_page(
    report: Report | None,
    trial: "Trial",
    parameters: dict[str, Any],
    training: "Dataset | None" = None,
    remark: str = "",
) -> "PageWriter":
    """The page of a command's evaluation. The last three arguments are as in `Run`."""
    from plainnet.report.run import Run
    from plainnet.report.writers import page_for

    command, class_names = (report.command, report.class_names) if report else ("", None)
    return page_for(trial, Run(parameters, command, training, remark, class_names))


def split_names(text: str | None) -> tuple[str, ...] | None:
    """The value of `--class-names`, in which a name with a comma is quoted."""
    return None if text is None else tuple(name.strip() for name in next(csv.reader([text]), []))


def report_flag(
    context: Context,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report, as one HTML page.")] = None,
) -> Report | None:
    return None if report is None else Report(report, shlex.join(["plainnet", *context.obj]))


def model_report_flags(
    context: Context,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report, as one HTML page.")] = None,
    class_names: Annotated[
        str | None, Option(metavar="A,B", help="What the report calls the classes, in their sorted order.")
    ] = None,
    id_column: Annotated[
        str | None,
        Option(metavar="COL", help="Name the report's worst rows by this column, even if dropped."),
    ] = None,
) -> Report | None:
    require(report or class_names is None, "--class-names is for the report, so it needs --report.")
    require(report or id_column is None, "--id-column is for the report, so it needs --report.")
    names = split_names(class_names)
    return (plain := report_flag(context, report)) and replace(plain, class_names=names, id_column=id_column)
