"""The candidates for tables. See docs/tables.md; benchmarks/portfolio.py compares them.

No one setting suits all tables. Where the signal is fine-grained, a network needs high rates and many steps;
where it is noisy, the same training only memorises. So several are trained, and held-out rows weight them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from plainnet.parameters.words import Effort


class Portfolio(NamedTuple):
    # By name, the arguments of `tables.muon_candidate`, in the order in which the candidates are tried.
    usual: Mapping[str, Mapping[str, Any]]
    # Once the first has shown a table to be noisy, these take the place of those with the same names.
    for_noise: Mapping[str, Mapping[str, Any]]
    sizes: Mapping[Effort, int]  # how many of them are tried
    size_in_a_blend: int  # at the normal effort


_FAST_WAVES = {"bin_rate": 0.3, "wave_start": 0.5, "wave_frequency": 0.5}
_SLOW_WAVES = {"bin_rate": 0.1, "wave_start": 0.5, "wave_frequency": 0.3}
_UNDROPPED = {"dropout": (0.0,), "category_dropout": 0.0}
_GENTLE = {
    "name": "gentle", "length": 0.5, "activation": "silu", "weight_decay": 0.6, "category_dropout": 0.15,
    "bin_rate": 0.05, "wave_start": 0.5, "wave_frequency": 0.15,
}  # fmt: skip

# For rows in no order: new ones will be like those held out, so a close fit pays.
CLOSE = Portfolio(
    usual={
        "brisk": {"weight_decay": 0.2, "matrix_rate": 2.5, "bin_rate": 0.9, **_UNDROPPED},
        "long": {"length": 2, "weight_decay": 0.06, "matrix_rate": 2.5, **_FAST_WAVES, **_UNDROPPED},
        "masked": {
            "length": 0.5, "weight_decay": 0.6, "matrix_rate": 2.0, "bin_rate": 0.1,
            "swap_rate": 0.15, "level_dropout": 0.9,
        },
        "calm": {
            "length": 2, "weight_decay": 0.2, "activation": "silu", "keep_best": True,
            "bin_rate": 0.05, "wave_start": 0.5, "wave_frequency": 0.25, **_UNDROPPED,
        },
        "wide": {
            "length": 1.5, "weight_decay": 0.03, "hidden_layer_sizes": (128, 128, 64),
            **_FAST_WAVES, **_UNDROPPED,
        },
        "rippled": {"weight_decay": 0.1, "matrix_rate": 2.5, **_FAST_WAVES, **_UNDROPPED},
    },
    for_noise={
        "long": {
            "name": "short", "length": 0.2, "hidden_layer_sizes": (128, 128), "embedding_width": 8,
            "dropout": (0.1,), "level_dropout": 0.8, **_SLOW_WAVES,
        },
        "calm": {
            "name": "shallow", "length": 0.5, "hidden_layer_sizes": (128,), "weight_decay": 0.4,
            "dropout": (0.2,), "level_dropout": 0.5, "bin_rate": 0.2,
        },
        "wide": _GENTLE,
    },
    sizes={"quick": 1, "normal": 3, "best": 6},
    size_in_a_blend=4,
)  # fmt: skip

# For rows in time order: later ones will differ from all of training, so rates are lower, with dropout.
STEADY = Portfolio(
    usual={
        "fine": {},
        "loose": {"length": 2, "weight_decay": 0.03, **_FAST_WAVES, **_UNDROPPED},
        "decayed": {"weight_decay": 0.6, "matrix_rate": 2.0, "bin_rate": 0.2},
        "waves": {"length": 2, "dropout": (0.03,), **_SLOW_WAVES},
        "steep": {"length": 1.5, "weight_decay": 0.6, "matrix_rate": 1.5, "bin_rate": 1.2, **_UNDROPPED},
    },
    for_noise={"loose": _GENTLE, "decayed": {"name": "brief", "length": 0.5, **_SLOW_WAVES}},
    sizes={"quick": 1, "normal": 3, "best": 5},
    size_in_a_blend=5,
)
