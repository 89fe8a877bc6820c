"""One table as each kind of frame."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

FRAME_KINDS = {
    "pandas": pd.DataFrame,
    "polars": lambda columns: pl.DataFrame(columns, strict=False),
    "arrow": pa.table,
}

every_frame_kind = pytest.mark.parametrize("frame", FRAME_KINDS.values(), ids=FRAME_KINDS)
