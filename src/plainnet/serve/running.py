"""Running the application under uvicorn, in this process or in several."""

import gc
import ipaddress
import json
import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn

from plainnet.serve import create_app
from plainnet.serve.app import SHARED_METRICS
from plainnet.support.errors import InputError, logger, require, warn

TOKEN = "PLAINNET_TOKEN"
_FOR_WORKERS = "PLAINNET_SERVE_ARGUMENTS"
_SECONDS_TO_FINISH = 25  # after SIGTERM; Kubernetes kills after 30


def run(
    path: Path,
    host: str,
    port: int,
    workers: int,
    max_rows: int,
    max_bytes: int,
    announce: Callable[[str], None],
) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests under way are finished."""
    require(
        os.environ.get(TOKEN, "unset").strip(), f"{TOKEN} is set but empty. Give it a value, or unset it."
    )
    address, port = _free_address(host, port)
    if TOKEN not in os.environ and not ipaddress.ip_address(address).is_loopback:
        warn(f"Anyone who can reach {host}:{port} can use this model. Set {TOKEN} to require a bearer token.")
    os.environ[_FOR_WORKERS] = json.dumps({"path": str(path), "max_rows": max_rows, "max_bytes": max_bytes})
    app = worker_app()  # which also checks the model and compiles the kernels, once for all workers
    shown = f"[{address}]" if ":" in address else address
    announce(
        f"Serving {path} at http://{shown}:{port}, for up to {max_rows:,} rows and {max_bytes:,} "
        "bytes a request."
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once it has finished
    with tempfile.TemporaryDirectory(prefix="plainnet-metrics-") as folder:
        if workers > 1:
            app, os.environ[SHARED_METRICS] = f"{__name__}:worker_app", folder
        uvicorn.run(
            app,
            factory=workers > 1,
            host=address,
            port=port,
            workers=workers,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )


def worker_app() -> Any:
    app = create_app(**json.loads(os.environ[_FOR_WORKERS]), token=os.environ.get(TOKEN, "").strip() or None)
    logger.setLevel(logging.WARNING)  # a notice is about one request's rows
    gc.freeze()  # so that a collection, which delays a request, passes over what the imports made
    gc.set_threshold(2_000)
    return app


def _free_address(host: str, port: int) -> tuple[str, int]:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as trial:
            return trial.getsockname()[:2]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}.") from error
