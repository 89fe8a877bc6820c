"""Free text as a sparse matrix: tokens, then a vocabulary of terms, then their weights."""

from plainnet.encoders.text.encoder import TextEncoder, TextEncoding, fit_text
from plainnet.encoders.text.tokens import tokenise
from plainnet.encoders.text.vocabulary import MAX_TERMS

__all__ = ["MAX_TERMS", "TextEncoder", "TextEncoding", "fit_text", "tokenise"]
