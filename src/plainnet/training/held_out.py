"""What members predict for the rows that they did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plainnet.engines.interface import Engine
from plainnet.model.network import Network
from plainnet.training.feeds import Feed

_MOST_VALUES = 2_000_000  # rows × outputs, for each member
_ENOUGH_ROWS = 50_000  # for each member; no further shard is read


@dataclass(frozen=True)
class HeldOut:
    places: np.ndarray  # (rows,): equal for the same row
    outputs: np.ndarray  # (rows, outputs): a last layer
    targets: np.ndarray  # as in `Examples`
    weights: np.ndarray


def predict_held_out(engine: Engine, feed: Feed, network: Network, members: int) -> list[HeldOut]:
    """A part for each member and shard."""
    parts, first_place, taken = [], 0, 0
    for shard, (chunk, rows) in feed.validation(range(members)):
        examples = shard.validation or shard.examples
        rows = {
            member: each[:: 1 + len(each) * network.outputs // _MOST_VALUES] for member, each in rows.items()
        }
        for member, outputs in engine.outputs(chunk, rows).items():
            held = rows[member]
            weights = np.ones(len(held)) if examples.weights is None else examples.weights[held]
            parts.append(HeldOut(first_place + held, outputs, examples.targets[held], weights))
        first_place += examples.rows.length
        taken += max(map(len, rows.values()))
        if taken >= min(_ENOUGH_ROWS, _MOST_VALUES // network.outputs):
            break
    return parts


def averaged(parts: Sequence[HeldOut], network: Network) -> HeldOut:
    """Each row once, with the mean of the outputs of the members that held it out."""
    if not parts:
        targets = np.empty((0, network.objective.target_width), np.float32)
        return HeldOut(np.arange(0), np.empty((0, network.outputs)), targets, np.empty(0))
    places, firsts = np.unique(np.concatenate([part.places for part in parts]), return_index=True)
    sums, counts = np.zeros((len(places), network.outputs)), np.zeros((len(places), 1))
    for part in parts:
        rows = np.searchsorted(places, part.places)
        sums[rows] += part.outputs
        counts[rows] += 1
    targets = np.concatenate([part.targets for part in parts])[firsts]
    weights = np.concatenate([part.weights for part in parts])[firsts]
    usable = (weights > 0) & np.isfinite(sums).all(axis=1)
    return HeldOut(places[usable], (sums / counts)[usable], targets[usable], weights[usable])
