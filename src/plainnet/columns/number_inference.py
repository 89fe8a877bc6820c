"""Learning how a column's numbers are written, and telling them from codes."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from plainnet.columns.numbers import has_flag, take_apart
from plainnet.columns.schema import Extent
from plainnet.columns.units import is_currency, is_same_unit
from plainnet.columns.unreadable import are_few
from plainnet.io.cells import sample_of
from plainnet.io.notation import Notation

_CELLS_TO_LEARN = 200
_ADDRESS = r"^((1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5])\.){3}(1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5])$"  # of a computer


def are_plain(sample: pl.Series) -> bool:
    """Whether every cell is a number as a program writes it."""
    return not sample.cast(pl.Float64, strict=False).has_nulls()


def seem_numbers(sample: pl.Series) -> bool:
    """Whether most of these cells, which have no gaps, are like numbers."""
    if sample.is_empty() or are_plain(sample):
        return not sample.is_empty()
    if 2 * sample.str.contains(r"^.{0,6}\d").sum() <= len(sample):
        return False
    cells = sample_of(sample, _CELLS_TO_LEARN // 4).to_list()
    return 2 * sum(take_apart(cell) is not None for cell in cells) > len(cells)


def seem_codes(sample: pl.Series) -> bool:
    """Whether cells that look like numbers are names: 007, 038.9 beside 250.01, 12E3, or +4412345678."""
    telling = sample.filter(
        sample.str.contains(rf"^0[0-9][0-9.]|^[0-9]+[Ee][0-9]+$|^\+[0-9]{{9,}}$|{_ADDRESS}")
    )
    if telling.is_empty():
        return False
    if sample.str.contains(_ADDRESS).all():
        return True
    if sample.str.contains(r"^\+?[0-9]+([Ee][0-9]+)?$").all():
        # 01 to 12 are more likely months, and 1e5 or a lone 1E5 is a number.
        with_capital = telling.str.contains("E").sum()
        return bool(telling.str.contains("^[0+]|^[0-9]{2,}[Ee]").any() or 2 * with_capital > len(sample))
    # An instrument pads its numbers too, but gives them all the same number of decimals.
    dotted = sample.filter(sample.str.contains(r"^[0-9]+\.[0-9]+$"))
    decimals = dotted.str.extract(r"\.([0-9]+)").str.len_bytes()
    padded = telling.filter(telling.str.contains("^0")).n_unique()  # one alone may be a slip
    has_letters = sample.str.contains("^[A-Z][0-9]").any()
    return bool((padded > 1 and decimals.n_unique() > 1) or (padded and has_letters))


def learn_unit(sample: pl.Series, notation: Notation) -> Notation:
    """The notation with the unit or the flags that these cells, which have no gaps, carry."""
    if are_plain(sample):
        return notation
    cells = sample_of(sample, _CELLS_TO_LEARN).to_list()
    units = [number.unit for cell in cells if (number := take_apart(cell))]
    written = Counter(filter(None, units))
    if not written:
        return notation
    if _are_flags(cells, written, bare=units.count("")):
        return replace(notation, flagged=True)
    commonest = min(written, key=lambda unit: (-written[unit], unit))
    count = sum(own for unit, own in written.items() if is_same_unit(unit, commonest))
    # Letters must be on most cells: 12A among 11 and 13 is no length.
    is_sign = not commonest[0].isalpha() and not are_few(count, len(units))
    if is_currency(commonest) or is_sign or 2 * count >= len(units):
        return replace(notation, unit=commonest)
    return notation


def _are_flags(cells: list[str], written: Counter[str], bare: int) -> bool:
    """Whether the letters after these numbers are flags. `written` counts them; `bare` cells have none."""
    flags = sum(map(has_flag, cells))
    if not flags or flags < written.total() - len(cells) // 20:
        return False
    if set("".join(written)) <= set("per"):  # provisional, estimated, revised
        return bare > 0 or len(written) > 1
    # The others could be units, as "s" is on most cells of a column of seconds.
    return bare > written.total() or (len(written) > 1 and not are_few(bare, len(cells)))


def extent_of(values: pl.Series) -> Extent:
    """What kind of numbers these are. Most columns show it in their first rows."""
    for some in (values.head(64), values):
        numbers = some.cast(pl.Float64).to_numpy()
        are_small = not (np.abs(numbers) > 1).any()
        are_whole = values.dtype.is_integer() or not (numbers > np.floor(numbers)).any()
        if not are_small and (values.dtype.is_integer() or not are_whole):
            break
    if are_whole:
        return "binary" if are_small and not (numbers < 0).any() else "whole"
    return "shares" if are_small else "any"
