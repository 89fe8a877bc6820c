"""The work behind the text encoder: tokens, then a vocabulary of terms, then their weights."""
