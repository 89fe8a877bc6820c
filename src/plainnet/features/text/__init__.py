"""Free text as a sparse matrix: tokens, then a vocabulary of terms, then their weights."""

from plainnet.features.text.encoder import TextEncoder, TextEncoding, fit_text
from plainnet.features.text.tokens import tokenise

__all__ = ["TextEncoder", "TextEncoding", "fit_text", "tokenise"]
