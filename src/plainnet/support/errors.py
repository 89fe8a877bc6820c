"""How plainnet speaks up: errors for what it cannot do, warnings and notices for what it did."""

import logging
import warnings

logger = logging.getLogger("plainnet")


class InputError(ValueError):
    """The user's data, file or setting cannot be used. The message names the cause and the way out."""


class DivergenceError(InputError):
    """Training produced numbers that are not finite."""


class PlainnetWarning(UserWarning):
    """The result stands, but something about it may not be what the user meant."""


def warn(message: str) -> None:
    """Raise a Python warning, which the command line prints on standard error."""
    warnings.warn(message, PlainnetWarning, stacklevel=2)


def notice(message: str) -> None:
    """Log a routine decision, which the command line prints on standard error."""
    logger.info(message)


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
