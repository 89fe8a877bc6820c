"""How plainnet speaks up: errors for what it cannot do, warnings and notices for what it did."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

logger = logging.getLogger("plainnet")
_collected: ContextVar[list[str] | None] = ContextVar("collected warnings", default=None)


class InputError(ValueError):
    """The user's data, file or setting cannot be used. The message names the cause and the way out."""


class DivergenceError(InputError):
    """Training produced numbers that are not finite."""


class InvariantError(RuntimeError):
    """Something that plainnet's own code should guarantee does not hold. No input should cause it."""


class PlainnetWarning(UserWarning):
    """The result stands, but something about it may not be what the user meant."""


def warn(message: str) -> None:
    """Raise a Python warning, which the command line prints on standard error."""
    if (collected := _collected.get()) is None:
        warnings.warn(message, PlainnetWarning, stacklevel=2)
    else:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Yields a list that takes our warnings. Unlike Python's filters, it leaves other threads' alone."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)


def notice(message: str) -> None:
    """Log a routine decision, which the command line prints on standard error."""
    logger.info(message)


def require(condition: object, message: str) -> None:
    """Check the user's data, file or setting."""
    if not condition:
        raise InputError(message)


def ensure(condition: object, message: str) -> None:
    """Check an invariant of our own.

    Unlike `assert`, it is never skipped, since it also guards opened files.
    """
    if not condition:
        raise InvariantError(message)


@dataclass
class Messages:
    """Notices and warnings, kept to be repeated in the process that the user sees."""

    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def recording(self) -> Iterator[None]:
        from logging.handlers import BufferingHandler

        log, level = BufferingHandler(sys.maxsize), logger.level
        logger.addHandler(log)
        logger.setLevel(logging.INFO)
        try:
            with warnings.catch_warnings(record=True) as caught:
                yield
        finally:
            logger.removeHandler(log)
            logger.setLevel(level)
        self.notices += [record.getMessage() for record in log.buffer]
        self.warnings += [str(each.message) for each in caught if each.category is PlainnetWarning]

    def repeat(self) -> None:
        for message in dict.fromkeys(self.notices):
            notice(message)
        for message in dict.fromkeys(self.warnings):
            warn(message)
