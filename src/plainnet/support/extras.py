"""Dependencies that are optional, or too slow to import before they are needed."""

import sys
from importlib.util import find_spec

from plainnet.support.errors import InputError


class MissingExtraError(InputError, ImportError):
    """A feature needs a package that is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if one of `modules`, which the extra provides, is absent."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f'{module} is not installed. In a clone of plainnet, run: pip install ".[{extra}]"'
            )


def is_sparse(value: object) -> bool:
    """SciPy's `issparse`. Nothing can be sparse until its module has been imported."""
    return bool((module := sys.modules.get("scipy.sparse")) and module.issparse(value))
