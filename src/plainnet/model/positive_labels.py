"""Pairs of labels that show by themselves which class is the positive one."""

import re
from collections.abc import Sequence

from plainnet.columns.categories import TRUTH_WORDS

_FINDINGS = {"+1": "-1", "+": "-", "pos": "neg", "positive": "negative", "malignant": "benign"}
_POSITIVE = {word for word, truth in TRUTH_WORDS.items() if truth} | set(_FINDINGS)
_NEGATIVE = {word for word, truth in TRUTH_WORDS.items() if not truth} | set(_FINDINGS.values())
_DENIAL = r"(?:no|non|not)[ _-]?"


def settled_positive(labels: Sequence[object]) -> int | None:
    """The position of the positive one of two labels, as in 0 and 1, no and yes, or "not spam" and "spam".

    None if they do not show it.
    """
    words = [str(label).strip().casefold().removesuffix(".0") for label in labels]
    for position in (1, 0):
        own, other = words[position], words[1 - position]
        if (own in _POSITIVE and other in _NEGATIVE) or re.fullmatch(_DENIAL + re.escape(own), other):
            return position
    return None
