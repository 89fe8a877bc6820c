"""Results kept on disk by model, version, table and split, so that a stopped run carries on where it was.

A peer's scores hold on any processor. Its times do not, so those are kept by processor too.
"""

import hashlib
import time
import warnings
from functools import cache
from importlib import metadata
from pathlib import Path

import joblib

import plainnet
from benchmarks import table_data
from benchmarks.common import RESULTS, machine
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


def _path(package, label, name, number):
    return RESULTS / "tables" / f"{package}-{version(package)}" / label / f"{name}-{number}.joblib"


def _times_label(label):
    processor = hashlib.sha256(f"{machine()} {PROCESSOR}".encode()).hexdigest()[:8]
    return f"{label}, timed on {processor}"


def _write(result, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    joblib.dump(result, draft := path.with_suffix(".draft"))
    draft.rename(path)


def is_kept(package, label, name, number):
    return _path(package, label, name, number).exists()


def kept(package, label, name, number, compute):
    """What `compute` returns for this split of the table."""
    path = _path(package, label, name, number)
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            _write(compute(table_data.load_split(name, number)), path)
    return joblib.load(path)


def _measure(package, label, name, number, build):
    """Fit the model that `build` makes for a split, and keep both its test scores and its time."""
    split = table_data.load_split(name, number)
    with warnings.catch_warnings(action="ignore"):
        model, start = build(split), time.perf_counter()
        model.fit(split.X, split.y)
        seconds = time.perf_counter() - start
        _write(split.scores(model), _path(package, label, name, number))
    _write(seconds, _path(package, _times_label(label), name, number))


def scores(package, label, name, number, build):
    """The `Scores` on a split's test rows of the model that `build` makes for it."""
    if not is_kept(package, label, name, number):
        _measure(package, label, name, number, build)
    return joblib.load(_path(package, label, name, number))


def fit_seconds(package, label, name, number, build):
    """How long that model's fit takes on this processor."""
    if not is_kept(package, _times_label(label), name, number):
        _measure(package, label, name, number, build)
    return joblib.load(_path(package, _times_label(label), name, number))
