"""The estimators' parameters as flags, made from their table."""

from inspect import Parameter as Argument
from inspect import Signature
from typing import Annotated, Any

from typer import Option

from plainnet.parameters.declaring import Parameter
from plainnet.parameters.table import all_parameters
from plainnet.support.errors import require
from plainnet.support.wording import listed

FLAGS = {name: about for name, about in all_parameters() if about.flag}

# `monotonic_cst` has two flags, each with a column.
_CONSTRAINTS = {
    "increasing": "The prediction never falls as this grows. Repeatable.",
    "decreasing": "The prediction never rises as this grows. Repeatable.",
}


def model_flags(**flags: Any) -> dict[str, Any]:
    """The parameters that were given, under their Python names. The fit checks their values."""
    rising, falling = flags.pop("increasing") or (), flags.pop("decreasing") or ()
    settings = {
        name: FLAGS[name].check.from_flag(name, value) for name, value in flags.items() if value is not None
    }
    both = sorted({*rising} & {*falling})
    require(not both, f"{listed(both)} cannot both increase and decrease.")
    if rising or falling:
        settings["monotonic_cst"] = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    return settings


def _argument(name: str, kind: Any, flag: str, metavar: str, help: str) -> Argument:
    annotation = Annotated[kind | None, Option(flag, metavar=metavar, help=help)]
    return Argument(name, Argument.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag(name: str, about: Parameter) -> Argument:
    help = f"{about.help} One of {', '.join(about.check.words)}." if about.check.words else about.help
    return _argument(
        name, about.check.flag_type, about.flag_name or f"--{name.replace('_', '-')}", about.flag, help
    )


model_flags.__signature__ = Signature(  # type: ignore[attr-defined]
    [_flag(name, about) for name, about in FLAGS.items()]
    + [_argument(name, list[str], f"--{name}", "COL", help) for name, help in _CONSTRAINTS.items()]
)
