"""Free text as a sparse matrix: tokens, then a vocabulary of terms, then their weights."""

from plainnet.features.text.encoder import TextEncoder, TextEncoding, fit_text
from plainnet.features.text.tokens import tokenise
from plainnet.features.text.vocabulary import MAX_TERMS

__all__ = ["MAX_TERMS", "TextEncoder", "TextEncoding", "fit_text", "tokenise"]
