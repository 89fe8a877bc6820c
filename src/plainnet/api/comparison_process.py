"""Calling a function in a fresh interpreter, under a time limit.

A plain subprocess rather than `multiprocessing`, whose children import the caller's script again: this
works from a notebook and from a script with no `__main__` guard.
"""

import faulthandler
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar

from plainnet.support.errors import InputError, PlainnetWarning, logger, notice, warn

Result = TypeVar("Result")

_LONGEST_WAIT = 1e6  # seconds; the system's timers overflow not far beyond
_ORPHAN_GRACE = 5


class CallFailed(Exception):
    """The message says whether the call raised, crashed or ran out of time."""


def describe(error: Exception) -> str:
    """An error on one line. Only our own messages explain themselves without their type."""
    message = " ".join(str(error).split())
    return message if isinstance(error, InputError | CallFailed) else f"{type(error).__name__}: {message}"


def call_apart(function: Callable[..., Result], *arguments: Any, time_limit: float) -> Result:
    """The result of `function(*arguments)`. Its notices and warnings are repeated in this process."""
    wait = min(time_limit, _LONGEST_WAIT)
    with tempfile.TemporaryDirectory(prefix="plainnet-") as name:
        folder = Path(name)  # private to this user, so its pickles are our own
        with (folder / "call").open("wb") as file:
            pickle.dump((function, arguments), file, pickle.HIGHEST_PROTOCOL)
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, name, str(wait)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(str(entry) for entry in sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=wait,
            )
        except subprocess.TimeoutExpired:
            raise CallFailed(f"timed out: the time limit is {time_limit:g} s") from None
        if child.returncode != 0 or not (folder / "answer").exists():
            raise CallFailed(_crash(child))
        result, failure, notices, doubts = pickle.loads((folder / "answer").read_bytes())
    for message in notices:
        notice(message)
    for message in doubts:
        warn(message)
    if failure:
        raise CallFailed(failure)
    return result


def _crash(child: subprocess.CompletedProcess[bytes]) -> str:
    code = child.returncode
    cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    last_words = child.stdout.decode(errors="replace").strip().splitlines()[-1:]
    return ": ".join([f"its process crashed ({cause})", *last_words])


def _answer(folder: Path, time_limit: float) -> None:
    # The parent enforces the limit. This ends the work if the parent has been killed.
    faulthandler.dump_traceback_later(time_limit + _ORPHAN_GRACE, exit=True)
    log = BufferingHandler(sys.maxsize)
    logger.addHandler(log)
    logger.setLevel(logging.INFO)
    result, failure = None, ""
    with warnings.catch_warnings(record=True) as caught:
        try:
            with (folder / "call").open("rb") as file:
                function, arguments = pickle.load(file)
            result = function(*arguments)
        except Exception as error:
            failure = describe(error)
    notices = list(dict.fromkeys(record.getMessage() for record in log.buffer))
    doubts = list(dict.fromkeys(str(each.message) for each in caught if each.category is PlainnetWarning))
    (folder / "answer").write_bytes(pickle.dumps((result, failure, notices, doubts), pickle.HIGHEST_PROTOCOL))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]), float(sys.argv[2]))
