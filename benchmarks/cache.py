"""Results kept on disk by model, version, table and split, so that a stopped run carries on where it was."""

import hashlib
import time
import warnings
from functools import cache
from importlib import metadata
from pathlib import Path

import joblib

import plainnet
from benchmarks import table_data
from benchmarks.common import RESULTS
from plainnet.engines.fused.memory import PROCESSOR

# The packages between a frame and a model's predictions.
_DECIDING = ("columns", "datasets", "encoders", "model", "engines/fused", "training")


@cache
def version(package="plainnet"):
    """A peer's release, or a hash of our own source and the processor that it is compiled for."""
    if package != "plainnet":
        return metadata.version(package)
    root, digest = Path(plainnet.__file__).parent, hashlib.sha256(PROCESSOR.encode())
    for path in sorted(path for folder in _DECIDING for path in (root / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def kept(package, label, name, number, compute):
    """What `compute` returns for this split of the table."""
    path = RESULTS / "tables" / f"{package}-{version(package)}" / label / f"{name}-{number}.joblib"
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            result = compute(table_data.load_split(name, number))
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(result, draft := path.with_suffix(".draft"))
        draft.rename(path)
    return joblib.load(path)


def measured(package, label, name, number, build):
    """The test error of the model that `build` makes for a split, and the seconds that its fit takes."""

    def compute(split):
        model, start = build(split), time.perf_counter()
        model.fit(split.X, split.y)
        seconds = time.perf_counter() - start
        return split.error(model), seconds

    return kept(package, label, name, number, compute)
