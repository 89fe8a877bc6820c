"""Printing. Results go to standard output, messages to standard error, and users' text stays text."""

import io
import json
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any

from plainnet.support.errors import PlainnetWarning, logger
from plainnet.support.terminal import figure, inert, say, show_table

if TYPE_CHECKING:
    import polars as pl

    from plainnet.evaluation.result import Evaluation
    from plainnet.model.target import Target


def use_utf8_unless_on_a_terminal() -> None:
    """A pipe or a file would get the system's encoding, which on Windows lacks most of the world's letters.

    A terminal keeps its own. What it cannot show is spelt out, as in \\u7a0e.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def show(text: str = "") -> None:
    say(inert(text))


def tell(text: str) -> None:
    say(inert(text), sys.stderr)


def show_csv(chunks: Iterable["pl.DataFrame"]) -> None:
    """One table as CSV: in UTF-8 if it is piped, and with no control characters on a terminal."""
    from plainnet.io.writing import csv_text

    for number, table in enumerate(chunks):
        text = csv_text(table, header=not number)
        if sys.stdout.isatty():
            sys.stdout.write(inert(text))
        else:
            sys.stdout.buffer.write(text.encode())


def show_json(result: Mapping[str, Any]) -> None:
    say(json.dumps(result, allow_nan=False))


def show_evaluation(evaluation: "Evaluation", as_json: bool) -> None:
    if as_json:
        show_json(evaluation.as_dict())
    else:
        show(str(evaluation))


def decision(target: "Target") -> dict[str, Any]:
    """For JSON: the positive class and the threshold, if the user chose either or the class is presumed."""
    found: dict[str, Any] = {}
    if target.is_binary and (target.thresholds or target.positive is not None or target.positive_is_presumed):
        found["positive"] = target.labels[target.positive_class]
    if target.thresholds:
        found["threshold"] = target.thresholds[0] if target.is_binary else list(target.thresholds)
    return found


def show_decision(target: "Target") -> None:
    from plainnet.evaluation.printing import positive_class_note

    if target.is_binary:
        show(f"\n{positive_class_note(target, [target])}")
    show_label_thresholds(target)


def show_label_thresholds(target: "Target") -> None:
    if target.is_multilabel and target.thresholds:
        show()
        show_table(
            ["label", "threshold"], zip(target.output_names, map(figure, target.thresholds), strict=True), [1]
        )


@contextmanager
def silence() -> Iterator[None]:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


@contextmanager
def messages_to_stderr() -> Iterator[None]:
    """Print each notice and warning once, as a plain line."""
    told = set()

    def once(text: str) -> None:
        if text not in told:
            told.add(text)
            tell(text)

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            once(record.getMessage())

    handler, level = Notices(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", PlainnetWarning)
            warnings.showwarning = lambda message, *_, **__: once(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
