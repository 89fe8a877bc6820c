"""Columns that name things, as ids and addresses do. A model could only memorise them."""

import polars as pl

from plainnet.columns.photos import require_no_lost_photos
from plainnet.columns.schema import Column
from plainnet.io.cells import filled_count, sample_of
from plainnet.io.names import looks_like_id, looks_personal, names_a_deal, names_an_individual

EMPTY = "is empty"

_FEWEST_CELLS = 5
_FEWEST_WITH_NO_OTHER_SIGN = 50  # cells; among fewer, an ordinary category may happen not to repeat
_HALF, _NEARLY_ALL, _ALL_BUT_A_FEW = 0.5, 0.9, 0.95  # distinct values over filled cells
_LEAST_PERSONAL_NUMBER, _LEAST_LONG_ID = 1_000_000, 10_000
_MOST_SERIAL_STEP = 2  # between the median pair of neighbouring numbers
_LOOKED_AT = 200  # cells
_MOST_WORDS = 12  # on average, in an address or a name

_STREETS = (
    "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|court|ct|place|pl|terrace|crescent|highway"
    "|hwy|parkway|pkwy|square|close|way|circle|trail"
)
# What a whole cell looks like, for each kind of value that points to one person or thing.
_FORMS = {
    "e-mail addresses": r"^([^@<>]{0,60}<)?[^@\s]+@[^@\s]+\.\w+>?$",
    "phone numbers": (
        r"^(\+\d{1,3}[ .-]?)?(\(\d{1,5}\)[ .-]?)?(\d[ .-])?\d{2,5}([ ./-]?\d{2,5}){1,4}( ?(x|ext\.?) ?\d+)?$"
    ),
    "street addresses": (
        rf"(?i)^((flat|apt\.?|unit|suite) \w+,? )?\d+[a-z]?,? (\S+ ){{1,4}}({_STREETS})\b(\.?$|\.?,|.*\d)"
        r"|^\d+[a-z]?,? (rue|avenue|boulevard|chemin|via|calle|rua) "
        r"|^(\S+ ){0,2}\S*(straße|strasse|str\.|weg|gasse|platz|straat|laan|gatan|vej) \d+"
    ),
    "paths of files": r"^[^,;!?]*\S[/\\]\S[^,;!?]*\.[A-Za-z][A-Za-z0-9]{1,3}$",
}


def reason_to_ignore(column: Column, values: pl.Series) -> str | None:
    """Why a column that the user has not typed is no feature, in words that follow its name. Or None.

    Raises `InputError` if it names image files that do not exist.
    """
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if filled_count(values) == 0:
        return EMPTY
    if column.type in ("category", "text"):
        require_no_lost_photos(column.name, sample_of(values.drop_nulls()))
    if column.type in ("date", "image") or filled_count(values) < _FEWEST_CELLS:
        return None
    if column.type != "number" and not _differ(sample_of(values, _LOOKED_AT), _HALF):  # a quick way out
        return None
    if what := what_it_names(column.name, values):
        return f"looks like {what} (nearly every row has its own)" if _differ(values, _NEARLY_ALL) else None
    has_enough = column.type == "category" and filled_count(values) >= _FEWEST_WITH_NO_OTHER_SIGN
    if has_enough and _differ(values, _ALL_BUT_A_FEW):
        return "names its rows (nearly every row has its own value)"
    return None


def may_name_rows(column: Column) -> bool:
    """Whether a column of this type is taken for an identifier when its name or its cells are like one's."""
    if column.type == "number":
        return column.extent == "whole"
    return column.type in ("category", "text")


def what_it_names(name: str, values: pl.Series) -> str | None:
    """What kind of identifier the column's name or its cells show it to be, such as "an id". Or None."""
    if values.dtype != pl.String:
        return _what_numbers_name(name, values)
    if looks_like_id(name):
        return "an id"
    sample = sample_of(values.drop_nulls(), _LOOKED_AT)
    if sample.is_empty() or sample.str.count_matches(r"\S+").sum() > _MOST_WORDS * len(sample):
        return None
    for what, form in _FORMS.items():
        if 2 * sample.str.contains(form).sum() > len(sample):
            return what
    return "personal details" if looks_personal(name) else None


def _what_numbers_name(name: str, values: pl.Series) -> str | None:
    """The numbers must suit the name, unlike a count of visits under `mobile`, or amounts under `loan`."""
    has_such_a_name = looks_like_id(name) or looks_personal(name) or names_an_individual(name)
    if not (has_such_a_name and are_whole(values)):
        return None
    if looks_like_id(name):
        return "an id"
    if looks_personal(name):
        return "personal details" if _mostly_reach(values, _LEAST_PERSONAL_NUMBER) else None
    is_long = not names_a_deal(name) and _mostly_reach(values, _LEAST_LONG_ID) and not (values < 0).any()
    return "an id" if is_long or are_serial(values) else None


def _mostly_reach(values: pl.Series, least: int) -> bool:
    return (values.abs() >= least).sum() > len(values.drop_nulls()) / 2


def are_serial(values: pl.Series) -> bool:
    """Whether these whole numbers were counted off, with few left out."""
    steps = values.drop_nulls().unique().sort().diff().drop_nulls()
    return 2 * (steps <= _MOST_SERIAL_STEP).sum() > len(steps)


def are_whole(values: pl.Series) -> bool:
    """Whether these are numbers with no fractions."""
    if values.dtype.is_float():
        return bool((values.fill_nan(None) % 1 == 0).all())
    return values.dtype.is_integer()


def _differ(values: pl.Series, share: float) -> bool:
    """Whether at least that share of the filled cells are distinct."""
    filled = values.drop_nulls()
    return filled.n_unique() >= share * len(filled)
