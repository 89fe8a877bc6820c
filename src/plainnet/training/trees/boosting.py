"""Growing one member's trees with LightGBM, and turning them into a layer."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import lightgbm
import numpy as np

from plainnet.datasets.folds import Fold
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.encoders.statistics import MANY_LEVELS
from plainnet.model import objectives
from plainnet.model.ensemble import Member
from plainnet.model.layers import Dense
from plainnet.model.network import Network
from plainnet.model.objectives import Objective
from plainnet.model.trees import Trees, tree_inputs
from plainnet.support.errors import DivergenceError
from plainnet.training.shards import FoldedShard

_MOST_LEAVES = 60_000  # in a member, which bounds the file and a prediction's time
_PRIOR_ROWS = 10
_FEWEST_TREES = 20  # in a member, grown even past a deadline, as is one round of a softmax
_ROUNDS_A_COUNT = 20  # of the leaves
_NAMES = {
    objectives.SquaredError: "l2",
    objectives.AbsoluteError: "l1",
    objectives.Huber: "huber",
    objectives.Poisson: "poisson",
    objectives.Gamma: "gamma",
    objectives.Tweedie: "tweedie",
    objectives.BinaryCrossEntropy: "binary",
}


@dataclass(frozen=True)
class Boosting:
    """How to grow one candidate's members."""

    plan: Plan
    objective: Objective
    parameters: Mapping[str, float]  # LightGBM's
    most_rounds: int
    patience: int
    signs: tuple[int, ...]  # as `Network.monotonic`
    cancelled: threading.Event = field(default_factory=threading.Event)  # ends every member's growth

    def grow(self, shard: FoldedShard, fold: Fold, seed: int, deadline: float | None) -> tuple[Member, int]:
        """The member, and the most rounds that any of its outputs kept."""
        levels, tasks = self.plan.inputs.levels, _tasks(self.objective)
        level_values = _level_values(levels, self.objective, shard.examples, fold.training)
        sides = [(shard.examples, fold.training), (shard.validation_examples, fold.validation)]
        matrices = [tree_inputs(examples.rows.take(rows), levels, level_values) for examples, rows in sides]
        trees, rounds = list[tuple[int, dict[str, str]]](), 1  # each tree with the output that it adds to
        for number, (column, task_parameters) in enumerate(tasks):
            now = time.monotonic()
            if deadline and now > deadline and number >= _FEWEST_TREES:
                trees += self._constant_trees(shard.examples, fold.training, first=number)
                break
            own_deadline = deadline and now + (deadline - now) / (len(tasks) - number)
            stopping = _Stopping(self, _MOST_LEAVES / len(tasks), own_deadline)
            datasets = _datasets(matrices, sides, column)
            if isinstance(self.objective, objectives.Quantiles) and number:  # the first task is the mean
                for dataset in datasets:
                    dataset.set_label(self.objective.linked(np.asarray(dataset.label)))
            grown = self._boost(task_parameters | {"seed": seed}, datasets, stopping)
            trees_a_round = task_parameters.get("num_class", 1)
            trees += [(number + index % trees_a_round, tree) for index, tree in enumerate(grown)]
            rounds = max(rounds, len(grown) // trees_a_round)

        layer = _layer(self.plan, self.objective.outputs, level_values, trees)
        last = Dense(0, layer.outputs, layer.outputs)  # the identity, until a temperature is folded into it
        identity = np.eye(1 + layer.outputs, layer.outputs, -1, np.float32)
        return Member(self.plan, Network((layer, last), self.objective), last.from_matrix(identity)), rounds

    def _constant_trees(
        self, examples: Examples, rows: np.ndarray, first: int
    ) -> list[tuple[int, dict[str, str]]]:
        """A lone leaf for each output from `first` on, for which no time is left."""
        weights = None if examples.weights is None else examples.weights[rows]
        guesses = np.nan_to_num(self.objective.constant_guess(examples.targets[rows], weights)).tolist()
        return [
            (at, {"num_leaves": "1", "leaf_value": str(guesses[at])}) for at in range(first, len(guesses))
        ]

    def on_threads(
        self, grow: Callable[[int], tuple[Member, int]], members: int, threads: int
    ) -> list[tuple[Member, int]]:
        """`grow` for each member's number. After Ctrl-C or an error, no member grows another round."""
        pool = ThreadPoolExecutor(threads)
        try:
            futures = [pool.submit(grow, number) for number in range(members)]
            for future in futures:
                while wait([future], timeout=0.2).not_done:  # Windows cannot interrupt an endless wait
                    pass
                future.result()
            return [future.result() for future in futures]
        except BaseException:
            self.cancelled.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _boost(
        self, more: dict[str, Any], datasets: list[lightgbm.Dataset], stopping: "_Stopping"
    ) -> list[dict[str, str]]:
        """The trees of one booster, which trains on the first dataset and is judged on any second."""
        parameters: dict[str, Any] = {
            name: int(value) if value == int(value) else value for name, value in self.parameters.items()
        }
        parameters |= {"num_threads": 1, "verbosity": -1, "force_col_wise": True, "feature_pre_filter": False}
        if self.signs:
            parameters["monotone_constraints"] = [*self.signs, *[0] * len(self.plan.inputs.levels)]
            more = _allowing_constraints(more)
        try:
            booster = lightgbm.train(
                parameters | more,
                datasets[0],
                self.most_rounds,
                datasets[1:],
                callbacks=[stopping],
                keep_training_booster=True,  # or it writes its trees as text, and reads them back
            )
        except lightgbm.basic.LightGBMError as error:
            raise DivergenceError(f"LightGBM cannot grow these trees: {error}") from error
        return _read_trees(booster.model_to_string(stopping.kept or None))


def _datasets(
    matrices: Sequence[Any], sides: Sequence[tuple[Examples, np.ndarray]], column: int
) -> list[lightgbm.Dataset]:
    """The training rows and then any validation rows, of those that have this column of the targets."""
    datasets: list[lightgbm.Dataset] = []
    for matrix, (examples, rows) in zip(matrices, sides, strict=True):
        y = examples.targets[rows, column]
        known = ~np.isnan(y)
        if known.any():
            weights = None if examples.weights is None else examples.weights[rows][known]
            datasets.append(lightgbm.Dataset(matrix[known], y[known], next(iter(datasets), None), weights))
    return datasets


def _tasks(objective: Objective) -> list[tuple[int, dict[str, Any]]]:
    """For each booster, in the order of the outputs: its column of the targets, and its objective."""
    if isinstance(objective, objectives.SoftmaxCrossEntropy):
        return [(0, {"objective": "multiclass", "num_class": objective.outputs})]
    if isinstance(objective, objectives.Quantiles):
        return _tasks(objective.point) + [
            (0, {"objective": "quantile", "alpha": q}) for q in objective.levels
        ]
    parameters: dict[str, Any] = {"objective": _NAMES[type(objective)]}  # type: ignore[index]
    if isinstance(objective, objectives.Huber):
        parameters["alpha"] = objective.delta
    if isinstance(objective, objectives.Tweedie):
        parameters["tweedie_variance_power"] = objective.power
    return [(column, parameters) for column in range(objective.outputs)]


def _allowing_constraints(task: dict[str, Any]) -> dict[str, Any]:
    """A booster's parameters, with a loss that LightGBM lets a constraint go with.

    Its own median and quantiles set each leaf afresh, which could break a constraint, so it refuses them.
    Plain steps down the same pinball loss keep it.
    """
    if task["objective"] not in ("l1", "quantile"):
        return task
    level = task.get("alpha", 0.5)

    def slopes(predicted: np.ndarray, rows: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient, and its weight in place of a curvature, of which this loss has none."""
        given = rows.get_weight()
        weights = np.ones(len(predicted)) if given is None else np.asarray(given)
        return weights * ((predicted > np.asarray(rows.get_label())) - level), weights

    return task | {"objective": slopes, "metric": "quantile", "alpha": level}


def _level_values(
    levels: tuple[int, ...], objective: Objective, examples: Examples, rows: np.ndarray
) -> np.ndarray:
    """A number for each level: the rank of its mean target among a few, and its count among many.

    Many levels' means would leak their own rows' targets. The plan has statistics for those that do not.
    A split needs only the order, and the mean of a level with one row would give that row's target away.
    """
    ideal = objective.point.ideal(examples.targets[rows])
    y = ideal[:, [int(ideal.sum(axis=0).argmax())]].toarray()[:, 0]
    values: list[np.ndarray] = [np.empty(0)]
    for at, count in enumerate(levels):
        codes = examples.rows.parts["codes"][rows, at]
        seen = np.bincount(codes, minlength=count)
        means = np.bincount(codes, y - y.mean(), count) / (seen + _PRIOR_ROWS)
        ranks = np.unique(means, return_inverse=True)[1]
        values.append(ranks if count <= MANY_LEVELS else seen + np.arange(count) / count)
    return np.concatenate(values, dtype=np.float32)


class _Stopping:
    """LightGBM calls it after each round. It stops without progress, at the limit of leaves, or on time."""

    def __init__(self, boosting: Boosting, leaves: float, deadline: float | None) -> None:
        self.kept, self._best, self._patience = 0, np.inf, boosting.patience
        self._leaves, self._deadline, self._cancelled = leaves, deadline, boosting.cancelled
        self._fewest_rounds = _FEWEST_TREES / boosting.objective.outputs

    def __call__(self, state: Any) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        rounds, scores = state.iteration + 1, state.evaluation_result_list
        if not scores or scores[0][2] < self._best:
            self.kept, self._best = rounds, scores[0][2] if scores else np.inf
        if rounds % _ROUNDS_A_COUNT == 0:
            newest = _read_trees(state.model.model_to_string(_ROUNDS_A_COUNT, rounds - _ROUNDS_A_COUNT))
            self._leaves -= sum(int(tree["num_leaves"]) for tree in newest)
        late = self._deadline and rounds >= self._fewest_rounds and time.monotonic() > self._deadline
        if rounds - self.kept >= self._patience or self._leaves <= 0 or late:
            raise lightgbm.callback.EarlyStopException(self.kept - 1, scores or [])


def _read_trees(text: str) -> list[dict[str, str]]:
    """LightGBM's text has a paragraph for each tree, with a line `name=values` for each of its arrays."""
    paragraphs = text.partition("end of trees")[0].split("\nTree=")[1:]
    return [
        dict(line.split("=", 1) for line in paragraph.splitlines() if "=" in line) for paragraph in paragraphs
    ]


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
