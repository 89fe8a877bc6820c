"""`plainnet serve`."""

from typing import Annotated

from typer import Option

from plainnet.cli.options import Model
from plainnet.cli.output import tell
from plainnet.cli.reporting import split_names
from plainnet.serve import MAX_BYTES, MAX_ROWS
from plainnet.support.extras import require_extra


def serve(
    model: Model,
    *,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 listens on every interface.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    workers: Annotated[int, Option(min=1, max=256, metavar="N", help="Processes. Each uses one core.")] = 1,
    max_rows: Annotated[int, Option(min=1, metavar="N", help="In one request.")] = MAX_ROWS,
    max_bytes: Annotated[int, Option(min=1, metavar="N", help="In one request's body.")] = MAX_BYTES,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also answer under this name, such as a proxy's. May be repeated."),
    ] = None,
    no_token: Annotated[
        bool, Option("--no-token", help="Listen beyond this machine without PLAINNET_TOKEN.")
    ] = False,
    class_names: Annotated[
        str | None, Option(metavar="A,B,…", help="What the page calls the classes, in their sorted order.")
    ] = None,
) -> None:
    """Serve a model over HTTP. If PLAINNET_TOKEN is set, requests need it as a bearer token."""
    require_extra("serve", "starlette", "uvicorn", "prometheus_client")
    from plainnet.serve.running import run

    names = split_names(class_names)
    run(model, host, port, workers, max_rows, max_bytes, allow_host or [], no_token, names, announce=tell)
