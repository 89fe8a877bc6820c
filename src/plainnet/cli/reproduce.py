"""`plainnet reproduce`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from plainnet.cli.options import with_flags
from plainnet.cli.output import show, show_table, tell
from plainnet.cli.reporting import Report, report_flag
from plainnet.support.errors import InputError
from plainnet.support.files import check_output


@with_flags(report=report_flag)
def reproduce(
    experiment: Annotated[
        Literal["linear", "california", "fashion"],
        Argument(metavar="EXPERIMENT", help="linear, california or fashion."),
    ],
    *,
    data: Annotated[
        Path | None, Option(metavar="PATH", help="A local copy of the experiment's data.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FOLDER", help="Write the pictures here, as EXPERIMENT-NAME.png.")
    ] = Path("plainnet-figures"),
    report: Report | None,
) -> None:
    """Run a reference experiment, published beside measured."""
    from plainnet.report.style import save_png

    folder = out.expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {out}: {error.strerror}. Choose another with --out."
        ) from error
    check_output(folder / f"{experiment}.png")  # before training, not after
    if report:
        report.check(data)

    result = import_module(f"plainnet.teaching.experiments.{experiment}").run(data)
    show(result.description + "\n")
    rows = [[row.name, row.published, format(row.measured, row.format)] for row in result.measurements]
    show_table(["", "published", "measured"], rows, right=[1, 2])
    for name, figure in result.figures.items():
        save_png(figure, path := folder / f"{experiment}-{name}.png")
        tell(f"Drew {path}")
    if report:
        from plainnet.teaching.report import write_reproduction

        write_reproduction(
            experiment, result.description, rows, result.captioned, report.command, report.path
        )
        report.announce()
