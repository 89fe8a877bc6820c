"""The signs and words that stand beside numbers. None is ever converted to another."""

import re

_SIGNS = "$¢£¤¥֏؋৳฿៛₠-⃀"
_SIGN_OF_CODE = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "VND": "₫"}
_LETTER = r"[^\W\d_]"

CURRENCY = rf"[A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|VND|Rs\.?|Rp\.?|kr\.?"
UNIT = rf"[%‰{_SIGNS}]|(?:{_LETTER}|°)(?:{_LETTER}|[°/]){{0,11}}[23]?\.?"
# Thousands, millions and billions.
MULTIPLES = frozenset(("k", "K", "M", "B", "bn"))

_CURRENCY = re.compile(CURRENCY)
_MILLI_OR_MEGA = re.compile("[mM]([A-Z].*)?")


def is_currency(unit: str) -> bool:
    return _CURRENCY.fullmatch(unit) is not None


def is_same_unit(first: str, second: str) -> bool:
    """Whether they differ at most in spelling, as kg and KG, year and years, or € and EUR do."""
    if first[1:] == second[1:] and _MILLI_OR_MEGA.fullmatch(first):
        return first == second
    return _spelling(first) == _spelling(second)


def _spelling(unit: str) -> str:
    word = _SIGN_OF_CODE.get(unit, unit).casefold().removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 and "/" not in word else word
