"""Numbers as a sentence or a table shows them."""

import numpy as np


def number(value: float | None, digits: int = 4) -> str:
    if value is None or np.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits / 10 <= abs(value) < 1e15 else f"{value:.{digits}g}"
