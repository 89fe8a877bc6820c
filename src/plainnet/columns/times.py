"""The part of a cell that gives the time of day and its zone."""

import re
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from plainnet.io.cells import PADDING
from plainnet.io.unicode import normalised

# Where a name has several meanings it has its commonest: CST is Chicago's, IST India's and BST Britain's.
_NAMES_BY_OFFSET = {
    "-10:00": "HST",
    "-09:00": "AKST",
    "-08:00": "PST AKDT",
    "-07:00": "MST PDT",
    "-06:00": "CST MDT",
    "-05:00": "EST CDT COT PET",
    "-04:00": "AST EDT",
    "-03:30": "NST",
    "-03:00": "ADT BRT ART",
    "-02:30": "NDT",
    "+00:00": "Z UT UTC GMT WET",
    "+01:00": "CET MEZ BST WEST WAT",
    "+02:00": "CEST MESZ EET OEZ SAST CAT",
    "+03:00": "EEST OESZ MSK EAT TRT",
    "+04:00": "GST",
    "+05:00": "PKT",
    "+05:30": "IST",
    "+07:00": "ICT WIB",
    "+08:00": "AWST SGT HKT MYT PHT",
    "+09:00": "JST KST",
    "+09:30": "ACST",
    "+10:00": "AEST",
    "+10:30": "ACDT",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
}
_OFFSET_OF = {name: offset for offset, names in _NAMES_BY_OFFSET.items() for name in names.split()}
_OFFSET = re.compile(r"(?:UTC|GMT)?([+\-−])(\d{1,2}?):?([0-5]\d)?(?::00)?")

_AFTERNOON = ("p", "P", "下午", "午後", "오후")
_MINUTE, _SECOND = r"(?P<minute>[0-5]\d)", r"(?P<second>[0-5]\d)(?P<fraction>[.,:]\d{1,9})?"
_CLOCKS = (
    # 20240304T050600
    rf"(?:(?<=^\d{{8}})|(?<=^\d{{8}}[T _-]))(?P<hour>\d\d)(?:{_MINUTE}(?:{_SECOND})?)?(?![:\d])",
    # 5:06 and 5h06, and after a colon, as in 04/Mar/2024:05:06:07
    r"(?:(?<![\d:])|(?<=\d\d:)(?=\d\d:\d\d:\d\d))(?:(?P<half_before>[上下]午|午[前後]|오[전후]) ?)?"
    rf"(?P<hour>\d\d?)[:h]{_MINUTE}(?::{_SECOND})?(?!\d)",
    # 05.06.07 and 05-06-07, after a day
    rf"(?<=\d[ T_])(?P<hour>\d\d?)[.-]{_MINUTE}(?:[.-]{_SECOND})?(?!\d)",
    # 5 PM
    r"(?<= )(?P<hour>\d\d?)(?= ?[AaPp]\.? ?[Mm]\b)",
)
_AFTER_CLOCK = (
    r"(?: ?(?P<half>[AaPp]\.? ?[Mm]\b\.?)| Uhr)?"
    r"(?: ?\(?(?:(?:UTC|GMT) ?)?(?P<offset>[+\-−]\d\d?(?::?[0-5]\d)?)(?!\d)\)?"
    r"(?: [A-Z]{3,4}$| \([A-Za-z ]+\)|\[[\w/+-]+\])?"  # a name that only repeats the offset
    rf"| ?[(\[]?(?P<zone>{'|'.join(_OFFSET_OF)}|[A-Z][a-z]+(?:/[A-Z]\w+){{1,2}})\b[)\]]?)?"
)
_LONGEST = 200
_JOINT = re.compile(r"(?:[ ,@_:-]|(?<=\d)T| (?:at|à|um|klo) )+$")


@cache
def _time_patterns() -> list[re.Pattern[str]]:
    """They are slow to compile, and most tables have no times."""
    return [re.compile(clock + _AFTER_CLOCK, re.ASCII) for clock in _CLOCKS]


@dataclass(frozen=True)
class TimeOfDay:
    seconds: int  # since midnight
    fraction: float  # of a second
    zone: str  # as from `zone_name`; empty if there is none
    match: re.Match[str]  # of its cell


def split_time(cell: str) -> tuple[str, TimeOfDay | None]:
    """The text that names the day, and the time. With no valid time, the text is the whole cell."""
    if len(cell) > _LONGEST:
        return cell, None
    cell = normalised("NFKC", cell).strip(PADDING)
    match = next(filter(None, (pattern.search(cell) for pattern in _time_patterns())), None)
    if match is None:
        return cell, None
    parts = match.groupdict("")
    hour, half = int(parts["hour"]), parts.get("half_before") or parts["half"]
    if half and hour <= 12:
        hour = hour % 12 + (12 if half.startswith(_AFTERNOON) else 0)
    seconds = 3600 * hour + 60 * int(parts.get("minute") or 0) + int(parts.get("second") or 0)
    written_zone = parts["offset"] or parts["zone"]
    zone = zone_name(written_zone)
    if hour > 24 or (written_zone and not zone):
        return cell, None
    fraction = float(f"0.{parts.get('fraction', '')[1:]}")
    day = _JOINT.sub("", cell[: match.start()]) + " " + cell[match.end() :].lstrip(" ,")
    return day.strip(" "), TimeOfDay(seconds, fraction, zone, match)


@lru_cache(maxsize=1024)
def zone_name(written: str) -> str:
    """A zone's one spelling: "UTC", "+05:30" or "Europe/Paris". Empty if the text names no zone."""
    if offset := _OFFSET.fullmatch(_OFFSET_OF.get(written, written)):
        sign, hours, minutes = offset[1].replace("−", "-"), int(offset[2]), int(offset[3] or 0)
        if hours == minutes == 0:
            return "UTC"
        return f"{sign}{hours:02}:{minutes:02}" if hours <= 15 else ""
    try:
        return ZoneInfo(written).key if written else ""
    except (LookupError, ValueError, OSError):
        return ""


@lru_cache(maxsize=1024)
def time_zone(name: str) -> tzinfo | None:
    """The zone of a `zone_name`, or None if this machine does not know it."""
    if name == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size)
    return ZoneInfo(name) if zone_name(name) else None
