"""A linear support vector machine on the terms of texts, as a candidate."""
