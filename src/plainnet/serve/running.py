"""Running the application under uvicorn, in this process or in several."""

import gc
import ipaddress
import json
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import uvicorn

from plainnet.serve import create_app
from plainnet.serve.app import SHARED_METRICS
from plainnet.serve.connections import TimedConnection
from plainnet.support.errors import InputError, logger, require
from plainnet.support.wording import called_from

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
    allowed_hosts: Sequence[str],
    no_token: bool,
    class_names: Sequence[str] | None,
    announce: Callable[[str], None],
) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests under way are finished."""
    require(
        os.environ.get(TOKEN, "unset").strip(), f"{TOKEN} is set but empty. Give it a value, or unset it."
    )
    address, port = _free_address(host, port)
    is_loopback = ipaddress.ip_address(address).is_loopback
    require(not (no_token and TOKEN in os.environ), f"{TOKEN} is set. Unset it, or leave out --no-token.")
    require(
        is_loopback or no_token or TOKEN in os.environ,
        f"Anyone who can reach {host}:{port} could use this model. Set {TOKEN} to require a bearer token, "
        "or pass --no-token if none is wanted.",
    )
    # A web page can point its own name at a loopback address, and so have a browser here ask for it.
    hosts = [host, *allowed_hosts] if is_loopback or allowed_hosts else None
    arguments = {"path": str(path), "max_rows": max_rows, "max_bytes": max_bytes, "allowed_hosts": hosts}
    os.environ[_FOR_WORKERS] = json.dumps(arguments | {"class_names": class_names})
    app = worker_app()  # which also checks the model and compiles the kernels, once for all workers
    shown = f"[{address}]" if ":" in address else address
    announce(
        f"Serving {path} at http://{shown}:{port}, for up to {max_rows:,} rows and {max_bytes:,} "
        "bytes a request."
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once it has finished
    with tempfile.TemporaryDirectory(prefix="plainnet-metrics-") as folder, called_from(command_line=False):
        if workers > 1:
            app, os.environ[SHARED_METRICS] = f"{__name__}:child_app", folder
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
            http=TimedConnection,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )


def worker_app() -> Any:
    app = create_app(**json.loads(os.environ[_FOR_WORKERS]), token=os.environ.get(TOKEN, "").strip() or None)
    logger.setLevel(logging.WARNING)  # a notice is about one request's rows
    gc.freeze()  # so that a collection, which delays a request, passes over what the imports made
    gc.set_threshold(2_000)
    sys.setswitchinterval(0.001)  # the seconds for which a prediction's thread can keep /health waiting
    return app


def child_app() -> Any:
    """As `worker_app`, in a process that is to end when its parent does, however that ends."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=end_with_parent, daemon=True).start()
    return worker_app()


def _free_address(host: str, port: int) -> tuple[str, int]:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as trial:
            return trial.getsockname()[:2]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}.") from error
