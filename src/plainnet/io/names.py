"""Column names: making them usable, matching them as people type them, and telling an id by its name."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from plainnet.io.unicode import normalised
from plainnet.support.errors import InputError
from plainnet.support.wording import listed

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ID_NAMES = re.compile(
    r"#|no\.?|nr\.?|key|index|idx|row(num|no|number)?|(sl?|serial)\.?no\.?|(unnamed:?|indexlevel)\d+"
    r"|serial|.*nummer|(kunden|konto|personal|auftrags|rechnungs|mitglieds)-?nr\.?"
)
_ID_WORDS = ("uid", "uuid", "guid", "identifier", "mrn", "npi", "vin", "imei", "isbn", "barcode")
_STARTS_AS_ID = re.compile(r"id(?!le|ea|eo|io|ol|ah|entit)[a-z]{3,}")  # as IDpol and idcliente do
_WORDS_ENDING_IN_ID = re.compile(
    r".*(aid|oid|uid|acid|valid)|bid|grid|humid|hybrid|kid|lipid|mid|rapid|solid|covid"
)


# Things of which each row, or each group of rows, has its own.
_PEOPLE = (
    "applicant|borrower|client|cust|customer|donor|driver|emp|employee|member|participant|passenger|patient"
    "|person|player|respondent|speaker|student|subscriber|user|visitor"
)
_DEALS = "claim|invoice|loan|order|transaction"  # whose column may as well hold their amounts
_INDIVIDUALS = (
    f"{_PEOPLE}|{_DEALS}|account|acct|case|company|device|encounter|household|policy|record|session|subject"
    "|visit"
)
_NUMBER_WORDS = "no|nr|nbr|num|number|key|ref|reference|code"
_NUMBERED = re.compile(
    rf".*({_INDIVIDUALS}|serial|ticket|receipt|booking|tracking|card|chart|contract|hospital|licen[cs]e|nhs"
    rf"|reference|registration|security)({_NUMBER_WORDS})"
)
_INDIVIDUAL = re.compile(rf"(id)?({_INDIVIDUALS})(id|uuid|name|{_NUMBER_WORDS})?|mrn")
_PRODUCT = re.compile(rf"(product|item|article|sku)(id|name|{_NUMBER_WORDS})?")
_KIND = re.compile(
    r"(.* )?(type|kind|category|class|grade|level|band|tier|status|title|job|role|position|occupation|plan"
    r"|tariff|department|dept|country|state|region|zip|zipcode|postcode|postal|diagnosis|diag|icd\d*"
    r"|city|county|district|brand|make|model|species|genre|segment|industry|sector)"
    r"( ?(id|code|no|\d+))?"
)
_PERSONAL = re.compile(
    r"(.* )?((tele|cell|mobile)? ?phone|mobile|tel|fax|passport)( ?(no|nr|num|number))?"
    r"|(.* )?(address|addr|street)( ?line)?( ?\d)?"
    rf"|(.* )?((full|first|last|given|family|sur|contact|{_PEOPLE}) ?name|ssn|iban)"
)


def plain(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", normalised("NFKC", name).casefold())


def usable_names(header: Iterable[str | None]) -> list[str]:
    """Trim names, and give blank and repeated ones names of their own."""
    given = [" ".join(normalised("NFC", name or "").split()) for name in header]
    return distinct_names([name or f"unnamed_{position}" for position, name in enumerate(given, 1)])


def distinct_names(given: Sequence[str]) -> list[str]:
    taken = set(given)
    copies: dict[str, int] = {}
    names = []
    for name in given:
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            while f"{name}_{copies[name]}" in taken:
                copies[name] += 1
            name = f"{name}_{copies[name]}"
            taken.add(name)
        names.append(name)
    return names


def match_names(wanted: Sequence[str], available: Sequence[str], role: str = "column") -> list[str]:
    """The available name for each wanted one: the same, or else the same but for case and spaces."""
    exact = set(available)
    if exact.issuperset(wanted):
        return list(wanted)
    claimed = set(wanted)
    spare = [name for name in available if name not in claimed]
    alike = defaultdict(list)
    for name in spare:
        alike[plain(name)].append(name)
    found, missing = [], []
    for name in wanted:
        candidates = [name] if name in exact else alike[plain(name)]
        if len(candidates) > 1:
            raise InputError(f"The {role} {name!r} could be any of {listed(candidates)}. Use the exact name.")
        if candidates:
            found.append(candidates[0])
        else:
            missing.append(name)
    if missing:
        raise InputError(_missing_message(missing, spare, available, role))
    return found


def find_name(wanted: str, available: Sequence[str], role: str = "column") -> str:
    return match_names([wanted], available, role)[0]


def looks_like_id(name: str) -> bool:
    words = _words(name)
    if _ID_NAMES.fullmatch(plain(name)) or words[0] == "id" or words[-1] in _ID_WORDS:
        return True
    if len(words) == 1 and _STARTS_AS_ID.fullmatch(words[0]):
        return True
    if _NUMBERED.fullmatch("".join(words)):  # as in order_no
        return True
    return words[-1].endswith("id") and not _WORDS_ENDING_IN_ID.fullmatch(words[-1])


def looks_personal(name: str) -> bool:
    """Whether it is the name of a column of people's names, addresses or phone numbers."""
    return bool(_PERSONAL.fullmatch(" ".join(_words(name))))


def names_an_individual(name: str) -> bool:
    """Whether the column says whose row it is, as `patient` and `customer_id` do."""
    return bool(_INDIVIDUAL.fullmatch("".join(_words(name))))


def names_a_deal(name: str) -> bool:
    """Whether the column may hold either the numbers of such things or their amounts, as `loan` may."""
    return bool(re.fullmatch(_DEALS, plain(name)))


def names_a_product(name: str) -> bool:
    """Whether the column says what was sold, as `product_id` does."""
    return bool(_PRODUCT.fullmatch("".join(_words(name))))


def is_id_of_individuals(name: str) -> bool:
    """Whether the name is that of an id, and not of a category that is written as one."""
    return (looks_like_id(name) or names_an_individual(name)) and not names_a_kind(name)


def names_a_kind(name: str) -> bool:
    """Whether the column is an ordinary category, even if it is written as ids, as `job_title_id` is."""
    return bool(_KIND.fullmatch(" ".join(_words(name))))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD_BREAK.split(name) if word] or [""]


def _missing_message(missing: list[str], spare: list[str], available: Sequence[str], role: str) -> str:
    message = f"The data has no {role} {listed(missing, 10)}."
    by_plain = {plain(name)[:100]: name for name in spare}
    for name in missing[:10]:
        near = difflib.get_close_matches(plain(name)[:100], by_plain, n=1, cutoff=0.7)
        near = near or [key for key in by_plain if len(name) > 2 and plain(name) in key]
        if near:
            instead = f" for {name!r}" if len(missing) > 1 else ""
            return f"{message} Did you mean {by_plain[near[0]]!r}{instead}?"
    return f"{message} It has {listed(available, 20)}." if available else message
