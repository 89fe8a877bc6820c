"""Small made-up histories for the forecaster's tests."""

from datetime import date, timedelta

import numpy as np
import polars as pl

QUICK = {"effort": "quick", "random_state": 0}
FIRST_DAY = date(2023, 1, 2)


def shop_sales(shops=12, days=200, seed=0):
    """Daily units: each shop's size, times a weekly pattern, times the effect of a planned price."""
    rng, frames = np.random.default_rng(seed), []
    for shop in range(shops):
        price = rng.choice([4.0, 5.0], days, p=[0.2, 0.8])
        pattern = 1 + 0.4 * (np.arange(days) % 7 >= 5)
        expected = 10 * 1.6**shop * pattern * np.where(price == 4, 2, 1)
        frame = {
            "shop": f"shop {shop}",
            "day": [FIRST_DAY + timedelta(day) for day in range(days)],
            "price": price,
            "units": expected * rng.lognormal(-0.005, 0.1, days),
        }
        frames.append(pl.DataFrame(frame))
    return pl.concat(frames)


def split(data, steps, time="day"):
    """The rows before the last so many dates, and the rest."""
    cutoff = data[time].unique().sort()[-steps]
    return data.filter(pl.col(time) < cutoff), data.filter(pl.col(time) >= cutoff)
