"""A blend's boosted trees: LightGBM grows them on the networks' rows and folds, and they become a layer."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np

from plainnet.datasets.splits import Fold
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.encoders.statistics import MANY_LEVELS
from plainnet.engines.fused.trees import CompiledTrees
from plainnet.model import objectives
from plainnet.model.ensemble import Member
from plainnet.model.layers import Dense
from plainnet.model.network import Network
from plainnet.model.objectives import Objective
from plainnet.model.target import Target
from plainnet.model.trees import Trees, tree_inputs
from plainnet.support.errors import DivergenceError
from plainnet.training.calibration import averaged
from plainnet.training.engine_choice import Runtime
from plainnet.training.loop import MemberProgress, Progress
from plainnet.training.members import Run
from plainnet.training.settings import Settings
from plainnet.training.shards import Shard, Shards

_MOST_LEAVES = 60_000  # in a member, which bounds the file and a prediction's time
_PRIOR_ROWS = 10
_FEWEST_ROUNDS = 20  # grown even past a deadline
_NAMES = {
    objectives.SquaredError: "l2",
    objectives.AbsoluteError: "l1",
    objectives.Huber: "huber",
    objectives.Poisson: "poisson",
    objectives.Gamma: "gamma",
    objectives.Tweedie: "tweedie",
    objectives.BinaryCrossEntropy: "binary",
}


def train_trees(target: Target, settings: Settings, shards: Shards, seed: int, runtime: Runtime) -> Run:
    """A member for each fold, on a thread each, so `n_jobs` changes nothing. A stream gives one shard."""
    start, shard, plan = time.monotonic(), shards.read(0), shards.data.plan
    turns = -(-len(shard.folds) // runtime.threads)

    def grow(number: int) -> tuple[Member, int]:
        now, deadline = time.monotonic(), runtime.deadline
        deadline = deadline and now + (deadline - now) / (turns - number // runtime.threads)
        return _grow(plan, target.objective, settings, shard, shard.folds[number], seed + number, deadline)

    with ThreadPoolExecutor(runtime.threads) as pool:
        try:
            members, rounds = zip(*pool.map(grow, range(len(shard.folds))), strict=True)
        except lightgbm.basic.LightGBMError as error:
            raise DivergenceError(f"LightGBM cannot grow these trees: {error}") from error
    judged, held = shard.validation or shard.examples, []
    for member, fold in zip(members, shard.folds, strict=True):
        outputs = CompiledTrees(member.network, [member.weights]).outputs(judged.rows.take(fold.validation))
        held.append(shard.held_out(fold.validation, outputs[0]))
    progress = Progress([MemberProgress(kept_epoch=each) for each in rounds], max(rounds))
    return Run(settings, members, progress, averaged(held, members[0].network), time.monotonic() - start)


def _grow(
    plan: Plan,
    objective: Objective,
    settings: Settings,
    shard: Shard,
    fold: Fold,
    seed: int,
    deadline: float | None,
) -> tuple[Member, int]:
    """The member, and the most rounds that any of its outputs kept."""
    levels, judged = plan.inputs.levels, shard.validation or shard.examples
    values = _level_values(levels, objective, shard.examples, fold.training)
    sides = [(shard.examples, fold.training), (judged, fold.validation)]
    matrices = [tree_inputs(examples.rows.take(rows), levels, values) for examples, rows in sides]
    parameters: dict[str, Any] = dict(settings.trees) | {
        "learning_rate": settings.learning_rate,
        "seed": seed,
    }
    parameters = {name: int(each) if each == int(each) else each for name, each in parameters.items()}
    parameters |= {"num_threads": 1, "verbosity": -1, "force_col_wise": True, "feature_pre_filter": False}
    if signs := settings.signs(plan):
        parameters["monotone_constraints"] = [*signs, *[0] * len(levels)]

    tasks, trees, rounds = _tasks(objective), list[tuple[int, dict[str, str]]](), 1
    for number, (column, own) in enumerate(tasks):
        sets: list[lightgbm.Dataset] = []
        for matrix, (examples, rows) in zip(matrices, sides, strict=True):
            y = examples.targets[rows, column]
            if (known := ~np.isnan(y)).any():
                weights = None if examples.weights is None else examples.weights[rows][known]
                sets.append(lightgbm.Dataset(matrix[known], y[known], next(iter(sets), None), weights))
        now = time.monotonic()
        stop = _Stopping(
            settings, _MOST_LEAVES / len(tasks), deadline and now + (deadline - now) / (len(tasks) - number)
        )
        booster = lightgbm.train(parameters | own, sets[0], settings.epochs, sets[1:], callbacks=[stop])
        found = _read_trees(booster.model_to_string(stop.kept or None))
        each_round = own.get("num_class", 1)
        trees += [(number + at % each_round, tree) for at, tree in enumerate(found)]
        rounds = max(rounds, len(found) // each_round)

    layer = _layer(plan, objective.outputs, values, trees)
    last = Dense(0, layer.outputs, layer.outputs)  # the identity, until a temperature is folded into it
    identity = np.eye(1 + layer.outputs, layer.outputs, -1, np.float32)
    return Member(plan, Network((layer, last), objective), last.from_matrix(identity)), rounds


def _tasks(objective: Objective) -> list[tuple[int, dict[str, Any]]]:
    """For each booster, in the order of the outputs: its column of the targets, and its objective."""
    if isinstance(objective, objectives.SoftmaxCrossEntropy):
        return [(0, {"objective": "multiclass", "num_class": objective.outputs})]
    if isinstance(objective, objectives.Quantiles):
        return _tasks(objective.point) + [
            (0, {"objective": "quantile", "alpha": q}) for q in objective.levels
        ]
    own: dict[str, Any] = {"objective": _NAMES[type(objective)]}  # type: ignore[index]
    if isinstance(objective, objectives.Huber):
        own["alpha"] = objective.delta
    if isinstance(objective, objectives.Tweedie):
        own["tweedie_variance_power"] = objective.power
    return [(column, own) for column in range(objective.outputs)]


def _level_values(
    levels: tuple[int, ...], objective: Objective, examples: Examples, rows: np.ndarray
) -> np.ndarray:
    """A number for each level: its mean target among a few, and its count among many.

    Many levels' means would leak their own rows' targets. The plan has statistics for those that do not.
    """
    ideal = objective.point.ideal(examples.targets[rows])
    y = ideal[:, [int(ideal.sum(axis=0).argmax())]].toarray()[:, 0]
    values = [np.empty(0)]
    for at, count in enumerate(levels):
        codes = examples.rows.parts["codes"][rows, at]
        seen = np.bincount(codes, minlength=count)
        means = np.bincount(codes, y - y.mean(), count) / (seen + _PRIOR_ROWS)
        values.append(means if count <= MANY_LEVELS else seen + np.arange(count) / count)
    return np.concatenate(values, dtype=np.float32)


class _Stopping:
    """LightGBM calls it after each round. It stops without progress, at the limit of leaves, or on time."""

    def __init__(self, settings: Settings, leaves: float, deadline: float | None) -> None:
        self.kept, self._best, self._patience = 0, np.inf, settings.patience or settings.epochs
        self._leaves, self._deadline = leaves, deadline

    def __call__(self, state: Any) -> None:
        rounds, scores = state.iteration + 1, state.evaluation_result_list
        if not scores or scores[0][2] < self._best:
            self.kept, self._best = rounds, scores[0][2] if scores else np.inf
        if rounds % _FEWEST_ROUNDS == 0:
            newest = _read_trees(state.model.model_to_string(_FEWEST_ROUNDS, rounds - _FEWEST_ROUNDS))
            self._leaves -= sum(int(tree["num_leaves"]) for tree in newest)
        late = self._deadline and rounds >= _FEWEST_ROUNDS and time.monotonic() > self._deadline
        if rounds - self.kept >= self._patience or self._leaves <= 0 or late:
            raise lightgbm.callback.EarlyStopException(self.kept - 1, scores or [])


def _read_trees(text: str) -> list[dict[str, str]]:
    """LightGBM's text has a paragraph for each tree, with a line `name=values` for each of its arrays."""
    paragraphs = text.partition("end of trees")[0].split("\nTree=")[1:]
    return [dict(line.split("=", 1) for line in each.splitlines() if "=" in line) for each in paragraphs]


def _layer(
    plan: Plan, outputs: int, level_values: np.ndarray, trees: list[tuple[int, dict[str, str]]]
) -> Trees:
    def joined(name: str, dtype: type) -> np.ndarray:
        return np.array(" ".join(tree.get(name, "") for _, tree in trees).split(), dtype)

    splits = joined("num_leaves", np.int32) - 1
    first_splits = np.cumsum(splits, dtype=np.int32) - splits
    first_leaves = first_splits + np.arange(len(trees), dtype=np.int32)
    children = np.column_stack([joined("left_child", np.int32), joined("right_child", np.int32)])
    children += np.where(
        children < 0, -first_leaves.repeat(splits)[:, None], first_splits.repeat(splits)[:, None]
    )
    exact = joined("threshold", np.float64).clip(-1e38, 1e38)
    rounded = exact.astype(np.float32)  # down, so that every float32 falls on the side that it did
    return Trees(
        plan.inputs.numbers,
        plan.inputs.levels,
        plan.inputs.sparse,
        outputs,
        level_values,
        roots=np.where(splits > 0, first_splits, ~first_leaves),
        targets=np.array([output for output, _ in trees], np.int32),
        features=joined("split_feature", np.int32),
        thresholds=np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
        children=children,
        leaves=joined("leaf_value", np.float32),
    )
