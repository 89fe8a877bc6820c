"""`plainnet trace`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from plainnet.cli.options import reading_flags, with_flags
from plainnet.cli.output import show, show_table
from plainnet.io.options import ReadOptions
from plainnet.parameters.checks import one_of, parse_numbers
from plainnet.support.errors import InputError, require

if TYPE_CHECKING:
    from plainnet.teaching.trace import Quantity, Trace
    from plainnet.teaching.trace_cases import Case

_MOST_SHOWN = 8  # of a matrix's rows, and of its columns
_FRESH_RATE = 0.1


@with_flags(reading=reading_flags)
def trace(
    model: Annotated[
        Path | None, Argument(metavar="[MODEL]", help="A saved model. Without one, a small network is made.")
    ] = None,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="Labelled data for MODEL.")] = None,
    *,
    x: Annotated[str | None, Option("--x", metavar="N,N", help="The input.  [default: 2,-1]")] = None,
    y: Annotated[
        str | None, Option("--y", metavar="N[,N]", help="The targets, or the class from 0.  [default: 1]")
    ] = None,
    hidden_layer_sizes: Annotated[
        str | None, Option(metavar="N,N", help="The hidden layers' widths, or '' for none.  [default: 3]")
    ] = None,
    activation: Annotated[
        str | None,
        Option(metavar="NAME", help="relu (the default), leaky_relu, silu, sigmoid, tanh or identity."),
    ] = None,
    classes: Annotated[
        int | None, Option(min=2, metavar="N", help="Classify: a sigmoid for 2, a softmax for more.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Seeds the first weights.  [default: 0]")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help=f"η.  [default: {_FRESH_RATE}; less for MODEL]")
    ] = None,
    row: Annotated[
        int | None, Option(min=1, metavar="N", help="Which labelled row of DATA, from 1.  [default: 1]")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="COL", help="The column of true values, if not the one named in training. Repeatable."
        ),
    ] = None,
    reading: ReadOptions,
) -> None:
    """Show every number in one training step."""
    from plainnet.teaching.trace import gentle_rate, trace_step

    if model is None:
        require(
            row is None and not target and reading == ReadOptions(),
            "--row, --target and the flags for reading a file need MODEL and DATA.",
        )
        case = _fresh(x, y, hidden_layer_sizes, activation, classes, seed)
    else:
        require(
            all(flag is None for flag in (x, y, hidden_layer_sizes, activation, classes, seed)),
            "--x, --y, --hidden-layer-sizes, --activation, --classes and --seed shape a new network, "
            "so they do not go with MODEL.",
        )
        case = _saved(model, data, row or 1, target or [], reading)
    if learning_rate is None:
        learning_rate = _FRESH_RATE if model is None else gentle_rate(case)
    _show(case, trace_step(case, learning_rate))


def _fresh(
    x: str | None,
    y: str | None,
    hidden: str | None,
    activation: str | None,
    classes: int | None,
    seed: int | None,
) -> "Case":

    from plainnet.parameters.words import Nonlinearity
    from plainnet.teaching.trace_cases import fresh_case

    widths: Any = (3,) if hidden is None else parse_numbers("--hidden-layer-sizes", hidden, int, "4,3")
    return fresh_case(
        (2.0, -1.0) if x is None else parse_numbers("--x", x, float, "1,2"),
        (1.0,) if y is None else parse_numbers("--y", y, float, "1"),
        widths,
        one_of(Nonlinearity)("activation", activation or "relu"),
        classes,
        seed or 0,
    )


def _saved(model: Path, data: Path | None, row: int, targets: list[str], reading: ReadOptions) -> "Case":
    import numpy as np

    from plainnet.datasets.files import load_for_scoring
    from plainnet.estimators.loading import load_estimator
    from plainnet.evaluation.scored import expected_by
    from plainnet.teaching.trace_cases import fitted_case

    if data is None:
        raise InputError("A saved model needs a row to learn from: plainnet trace MODEL DATA --row N.")
    estimator = load_estimator(model)
    labelled = load_for_scoring(data, reading, expected_by(estimator.model_, targets))
    require(row <= len(labelled.y), f"There is no row {row:,}: {data} has {len(labelled.y):,} with a target.")
    chosen = labelled.take(np.array([row - 1]))
    return fitted_case(estimator.model_, chosen.table, chosen.y)


def _show(case: "Case", result: "Trace") -> None:
    network = case.network
    layers = [f"{units} {name}" for units, name in zip(network.hidden, network.activations, strict=True)]
    shape = " → ".join(
        [f"{network.dense[0].inputs + network.dense[0].sparse}", *layers, f"{network.outputs}"]
    )
    show(f"One step of plain gradient descent, without dropout, on the network {shape}.")
    for note in case.notes:
        show(note)
    for title, quantities in result.stages.items():
        show(f"\n{title}\n{'─' * len(title)}")
        for quantity in quantities:
            _show_quantity(quantity)
    if result.loss_after > result.loss:
        show("The loss rose: the step overshot. Try a smaller --learning-rate.")

    title = "Check: each gradient against (L(θ + h) − L(θ − h)) / 2h"
    show(f"\n{title}\n{'─' * len(title)}")
    rows = [
        [
            f"∂L/∂{symbol}",
            len(c.claimed),
            _cell(c.claimed[0]),
            _cell(c.measured[0]),
            f"{c.gap:.1e}",
            "yes" if c.agrees else "NO",
        ]
        for symbol, c in result.checks.items()
    ]
    show_table(["", "entries", "largest", "by difference", "worst gap", "agrees"], rows, right=range(1, 6))
    if not all(check.agrees for check in result.checks.values()):
        show(
            "The two part where a z sits on a kink, such as ReLU's at 0, or where float32 runs out of digits."
        )


def _show_quantity(quantity: "Quantity") -> None:
    values = quantity.values
    clipped = ""
    if max(values.shape, default=0) > _MOST_SHOWN:
        clipped = f"  (the start of {' × '.join(f'{size:,}' for size in values.shape)})"
    show(f"{quantity.symbol} {quantity.formula}{clipped}")
    for line in (values if values.ndim == 2 else values.reshape(1, -1))[:_MOST_SHOWN]:
        show("    " + " ".join(f"{_cell(value):>11}" for value in line[:_MOST_SHOWN]))


def _cell(value: float) -> str:
    value = float(value) + 0.0  # −0 shows as 0
    return f"{value:.6f}" if value == 0 or 1e-3 <= abs(value) < 1e3 else f"{value:.4e}"
