"""The part of a cell that names a day or a longer period, and every way in which it can be read."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache

from plainnet.io.unicode import normalised

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "januar februar marz april mai juni juli august september oktober november dezember",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_WEEKDAY = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
_FILLERS = frozenset(("st", "nd", "rd", "th", "er", "fy", "of", "de", "年", "月", "日", "년", "월", "일"))
_PERIOD_WORDS = {
    **dict.fromkeys(("q", "qtr", "quarter", "quartal", "t", "trimestre", "k"), "Q"),
    **dict.fromkeys(("w", "wk", "week", "kw"), "W"),
    **dict.fromkeys(("h", "s"), "H"),
    "m": "M",
}

# A shape has a letter for each token: Y for four digits, n for one or two, B for a month's name, and the
# letter of a period's word. Each of its readings has strftime's letter for each token, or _ for that word.
# Beyond strftime's, q is a quarter and o is a half year.
_READINGS = {
    "Ynn": ["Ymd"],
    "nnY": ["dmY", "mdY"],
    "nnn": ["dmy", "mdy", "ymd"],
    "nBY": ["dBY"],
    "nBn": ["dBy", "yBd"],
    "BnY": ["BdY"],
    "Bnn": ["Bdy"],
    "YBn": ["YBd"],
    "Yn": ["Ym"],
    "nY": ["mY"],
    "YB": ["YB"],
    "BY": ["BY"],
    "Bn": ["By"],
    "YMn": ["Y_m"],
    "YQn": ["Y_q"],
    "QnY": ["_qY"],
    "Qnn": ["_qy"],
    "nQY": ["q_Y"],
    "nQn": ["q_y"],
    "YHn": ["Y_o"],
    "HnY": ["_oY"],
    "YWn": ["G_V"],
    "WnY": ["_VG"],
    "YWnn": ["G_Vu"],
    "Y": ["Y"],
}
KNOWN_FIELDS = frozenset(fields.replace("_", "") for each in _READINGS.values() for fields in each)

_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+")
_SEPARATORS = re.compile(r"[-/.,:'’ ]*")
# Where digits with nothing between them may divide.
YEAR_IN_DIGITS = "(?:1[89]|2[01])[0-9]{2}"
_RUNS = [
    re.compile(pattern)
    for pattern in (
        rf"({YEAR_IN_DIGITS})(\d\d)(\d\d)?",
        rf"(\d\d?)(\d\d)({YEAR_IN_DIGITS})",
        rf"(\d\d?)({YEAR_IN_DIGITS})",
        r"(\d\d)(\d\d)(\d\d)",
    )
]
_WEEK_FROM_TO = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")  # as pandas writes a weekly period
_LONGEST = 60

Span = tuple[int, int]


@dataclass(frozen=True)
class DayReading:
    """One meaning of a text. A period is its first day."""

    format: str  # the text with strftime's directives in place of its fields
    year: int  # of two digits, if the format has %y
    month: int
    day: int

    @property
    def fields(self) -> str:
        return fields_of(self.format)

    def date(self, first_year: int) -> date:
        """Raises ValueError for 29 February of a century's year that has none."""
        year = in_century(self.year, first_year) if "%y" in self.format else self.year
        return date(year, self.month, self.day)


def in_century(year: int, first_year: int) -> int:
    """The year with these last two digits, among the hundred from `first_year` on."""
    return first_year + (year - first_year) % 100


@lru_cache(maxsize=256)
def fields_of(form: str) -> str:
    """The letters of a format's directives for the day, in order: "dmY" for "%d/%m/%Y %H:%M"."""
    letters = "".join(re.findall("%-?([YymdeBbjGVuUWqo])", form))
    return letters.replace("b", "B").replace("e", "d")


@lru_cache(maxsize=1 << 16)
def day_readings(text: str) -> tuple[DayReading, ...]:
    """Every real day that the text can name."""
    if len(text) > _LONGEST:
        return ()
    if week := _WEEK_FROM_TO.fullmatch(text):
        text = week[1]
    return tuple(reading for spans in _divisions(text) for reading in _readings(text, spans))


def _divisions(text: str) -> Iterator[list[Span]]:
    """Each way of dividing the text into tokens."""
    if len(text) > 4 and text.isdecimal():
        for run in filter(None, (pattern.fullmatch(text) for pattern in _RUNS)):
            yield [run.span(group) for group in range(1, (run.lastindex or 0) + 1)]
    elif all(map(_SEPARATORS.fullmatch, _TOKEN.split(text))):
        yield [token.span() for token in _TOKEN.finditer(text)]


def _readings(text: str, spans: Sequence[Span]) -> Iterator[DayReading]:
    tokens = {span: _without_accents(text[slice(*span)].lower()) for span in spans}
    weekdays = {span: "%A" for span, token in tokens.items() if _WEEKDAY.fullmatch(token)}
    tokens = {span: token for span, token in tokens.items() if span not in weekdays and token not in _FILLERS}
    for letters in _READINGS.get("".join(map(_shape, tokens.values())), ()):
        fields = dict(zip(letters, tokens.values(), strict=True))
        if (day := _first_day(fields)) is not None:
            directives = {span: f"%{letter}" for span, letter in zip(tokens, letters, strict=True)}
            directives = {span: directive for span, directive in directives.items() if directive != "%_"}
            yield DayReading(with_directives(text, directives | weekdays), *day)


def _shape(token: str) -> str:
    if token.isdigit():
        return {1: "n", 2: "n", 4: "Y"}.get(len(token), "?")
    return "B" if token in _months() else _PERIOD_WORDS.get(token, "?")


def _first_day(fields: dict[str, str]) -> tuple[int, int, int] | None:
    """The year, month and day, or None if there is no such day."""
    numbers = {letter: int(token) for letter, token in fields.items() if token.isdigit()}
    if len(fields.get("y", "00")) != 2 or numbers.get("Y", 1000) < 1000:
        return None
    try:
        if "G" in numbers:
            return date.fromisocalendar(numbers["G"], numbers["V"], numbers.get("u", 1)).timetuple()[:3]
        month = _months()[fields["B"]] if "B" in fields else numbers.get("m", 1)
        month += 3 * (numbers.get("q", 1) - 1) + 6 * (numbers.get("o", 1) - 1)
        year, day = numbers.get("Y", numbers.get("y", 0)), numbers.get("d", 1)
        date(year if "Y" in numbers else 2000 + year, month, day)
    except ValueError:
        return None
    return year, month, day


def with_directives(text: str, directives: dict[Span, str]) -> str:
    """The text with each span replaced."""
    for (start, end), directive in sorted(directives.items(), reverse=True):
        text = text[:start] + directive + text[end:]
    return text


def _without_accents(word: str) -> str:
    if word.isascii() or word in _FILLERS:
        return word
    return "".join(letter for letter in normalised("NFD", word) if not unicodedata.combining(letter))


@cache
def _months() -> dict[str, int]:
    """The number of each month by its names, and by their first three or four letters where those tell."""
    numbers: dict[str, set[int]] = {"mrz": {3}, "mrt": {3}}
    for language in _MONTH_NAMES:
        for number, name in enumerate(language.split(), 1):
            for spelling in (name, name[:3], name[:4]):
                numbers.setdefault(spelling, set()).add(number)
    return {spelling: min(own) for spelling, own in numbers.items() if len(own) == 1} | {"juill": 7}
