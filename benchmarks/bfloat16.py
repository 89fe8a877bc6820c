"""The default with its training products rounded to bfloat16, over the same fit in float32."""

import statistics
import warnings
from functools import partial
from unittest import mock

import numpy as np

from benchmarks import table_data
from benchmarks.common import machine, print_table, seconds
from benchmarks.tables import plainnet
from plainnet.engines.fused import workspace

TABLES = ("california", "adult", "diamonds", "magic", "satimage", "letter", "telco_churn", "concrete")
SEEDS = range(3)


def error_and_seconds(split, seed, rounded):
    model = plainnet(split).set_params(random_state=seed)
    with mock.patch.object(workspace, "CAN_ROUND", rounded):
        taken = seconds(partial(model.fit, split.X, split.y))
    return split.error(model), taken


def main():
    if not workspace.CAN_ROUND:
        print("plainnet does not use bfloat16 on this processor.")
        return
    print(machine())
    warnings.simplefilter("ignore")
    ratios = {}
    for split in map(table_data.load_split, TABLES):
        # (seeds, 2, 2): rounded and exact, each with its error and time. The median passes over any compiling
        found = np.array([[error_and_seconds(split, seed, way) for way in (True, False)] for seed in SEEDS])
        errors, times = found[..., 0].mean(axis=0), np.median(found[..., 1], axis=0)
        ratios[split.name] = errors[0] / errors[1], times[0] / times[1]
    ratios["geometric mean"] = tuple(map(statistics.geometric_mean, zip(*ratios.values(), strict=True)))
    rows = [(name, f"{error:.3f}", f"{taken:.2f}") for name, (error, taken) in ratios.items()]
    print_table(("bfloat16 over float32", "error", "time"), rows)


if __name__ == "__main__":
    main()
