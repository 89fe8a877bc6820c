"""The list of commands."""

from typing import Annotated

import typer

from plainnet.cli.compare import compare
from plainnet.cli.demo import demo
from plainnet.cli.drift import drift
from plainnet.cli.evaluate import evaluate
from plainnet.cli.export import export
from plainnet.cli.fetch import fetch
from plainnet.cli.fit import fit
from plainnet.cli.forecast import forecast
from plainnet.cli.help import GroupedCommand
from plainnet.cli.inspect import inspect
from plainnet.cli.predict import predict
from plainnet.cli.reproduce import reproduce
from plainnet.cli.scorecard import scorecard
from plainnet.cli.serve import serve
from plainnet.cli.trace import trace
from plainnet.support.launch import current_launch
from plainnet.support.version import __version__

# Help is plain text: loading Rich to draw it would take longer than all the rest of `--help`.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"plainnet {__version__}")
        raise typer.Exit


@app.callback()
def _plainnet(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Multilayer perceptrons and linear models for tables, text and images."""
    if current_launch().rank and context.invoked_subcommand != "fit":
        raise typer.Exit  # under torchrun, the first rank does every other command alone


app.command(cls=GroupedCommand)(fit)
app.command()(predict)
app.command()(evaluate)
app.command()(forecast)
app.command()(inspect)
app.command()(scorecard)
app.command()(drift)
app.command()(fetch)
app.command()(serve)
app.command()(export)
app.command(cls=GroupedCommand)(compare)
app.command()(trace)
app.command()(reproduce)
app.command()(demo)
