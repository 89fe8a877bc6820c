"""`plainnet export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from plainnet.cli.options import Model
from plainnet.cli.output import tell
from plainnet.support.files import check_output


def export(
    model: Model,
    *,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="Write the graph here.")],
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add an output with bounds for this share of rows, as in 0.9."),
    ] = None,
) -> None:
    """Write a model as ONNX, with its preprocessing inside."""
    check_output(out, [model])

    from plainnet.estimators.loading import load_estimator

    load_estimator(model).to_onnx(out, interval)
    tell(f"Wrote {out}. In ONNX Runtime it agrees with predict.")
