"""Setting rows aside for scoring: at random, by group or by time."""

import numpy as np

from plainnet.api.labelled import Labelled
from plainnet.api.split_keys import SplitKeys
from plainnet.datasets.splits import latest_rows
from plainnet.support.errors import require, warn
from plainnet.support.wording import counted, listed


def split(data: Labelled, fraction: float, seed: int) -> tuple[Labelled, Labelled]:
    """Training and test rows: by group or time, or else in proportion from each class, which keeps a row."""
    if data.keys is not None:
        return _split_by_keys(data, data.keys, fraction, seed)
    count = len(data.y)
    order = np.random.default_rng(seed).permutation(count)
    if data.task == "classification":
        classes = np.unique(data.y, return_inverse=True)[1]
        order = order[np.argsort(classes[order], kind="stable")]
        order = order[1:][np.diff(classes[order]) == 0]
    else:
        order = order[1:]
    require(len(order), f"Too few rows ({count}) to set any aside for scoring.")
    size = min(len(order), max(1, round(fraction * count)))
    held_out = np.zeros(count, dtype=bool)
    held_out[order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]] = True
    return data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))


def _split_by_keys(data: Labelled, keys: SplitKeys, fraction: float, seed: int) -> tuple[Labelled, Labelled]:
    places = keys.ranks()
    sizes = np.bincount(places)
    _require_distinct(keys, 3)
    if keys.by.kind == "group":
        # Groups are lined up at random, but any too large for the test set go first, and so train.
        order = np.random.default_rng(seed).permutation(len(sizes))
        excess = np.maximum(sizes[order] - 1.5 * fraction * len(places), 0)
        places = np.argsort(order[np.argsort(-excess, kind="stable")])[places]
    held_out = latest_rows(places, fraction) & (places >= 2)  # one to train on, and one to validate on
    train, test = data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))
    if data.task == "classification":
        seen = set(train.y.tolist())
        require(len(seen) > 1, f"{keys.by} leaves only one class, {listed(list(seen))}, to train on.")
        if unseen := set(test.y.tolist()) - seen:
            warn(f"{keys.by} leaves no training row of {listed(sorted(unseen))}: those rows count as misses.")
    return train, test


def _require_distinct(keys: SplitKeys, fewest: int) -> None:
    found = keys.values.n_unique()
    require(
        found >= fewest,
        f"{keys.by} finds only {counted(found, keys.by.kind)}, and needs at least {fewest} to hold some out.",
    )


def check_given_split(train: Labelled, test: Labelled) -> None:
    """Whether a test file keeps to the training data's groups or times, as far as it shows them."""
    if train.keys is None:
        return
    _require_distinct(train.keys, 2)
    if test.keys is None:
        return
    if train.keys.by.kind == "group":
        leaking, fault = test.keys.values.is_in(train.keys.values.implode()), "in a group that is trained on"
    else:
        leaking, fault = test.keys.values <= train.keys.values.max(), "no later than the training rows"
    if leaking.any():
        warn(
            f"The test data has {counted(int(leaking.sum()), 'row')} {fault}, so the scores may be too good."
        )
