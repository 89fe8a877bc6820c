"""For predicting later dates: what each row's series did before.

`table.series_to_follow` finds the series. `past` follows them through the training rows, with the help of
`outliers`, `shifts`, `forecasts` and `baselines`. `encoders` keeps where they ended.
"""

from plainnet.encoders.series import earlier  # noqa: F401, so that its kinds are known
from plainnet.encoders.series.calendar import CycleEncoder, SeriesSeasonEncoder
from plainnet.encoders.series.encoders import BaselineEncoder, SeriesEncoder, SpreadEncoder

# The kinds of encoder that `Encodings.series` brings into a plan.
SERIES_KINDS = tuple(
    encoder.kind
    for encoder in (CycleEncoder, SeriesSeasonEncoder, SeriesEncoder, BaselineEncoder, SpreadEncoder)
)
