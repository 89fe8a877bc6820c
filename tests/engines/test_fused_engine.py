"""Threads, state and guards."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from engine_cases import CASES, mlp
from torch_oracle import kept, random_examples, random_weights

from plainnet.encoders.rows import Inputs
from plainnet.engines.fused import engine as engine_module
from plainnet.engines.fused import workspace
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.layout import Layout
from plainnet.engines.fused.optimizers import _correction
from plainnet.engines.fused.threads import Threads
from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.support.errors import InvariantError

LENGTH = 97


def start(case, members=1):
    network, rule = CASES[case]
    rng = np.random.default_rng(0)
    states = [MemberState(random_weights(network, rng), seed) for seed in range(members)]
    return network, rule, states, random_examples(network, LENGTH, rng)


def train(engine, rule, examples, members, epochs):
    chunk, rates = engine.load(examples), np.full(-(-LENGTH // rule.batch_size), 0.01)
    for epoch in epochs:
        order = np.random.default_rng(epoch).permutation(LENGTH)
        engine.train(chunk, dict.fromkeys(range(members), Pass(order, rates)))
    engine.close()
    return [engine.weights(member) for member in range(members)]


@pytest.fixture
def small_teams(monkeypatch):
    """Even these networks get teams, and each worker several pieces."""
    monkeypatch.setattr(engine_module, "_STEP_WORK_PER_WORKER", 1)
    monkeypatch.setattr(engine_module, "WORTH_A_THREAD", 1)
    monkeypatch.setattr(workspace, "_FEWEST_ROWS_A_PIECE", 8)
    monkeypatch.setattr(workspace, "_FEWEST_PANELS_A_PIECE", 0.1)


TEAM_CASES = [
    "everything",
    "sparse, lazy rule",
    "sparse, dense rule",
    "relu",
    "deep",
    "wide",
    "muon, embedded",
]


@pytest.mark.parametrize(("members", "threads"), [(1, 2), (1, 3), (3, 2), (2, 4), (5, 3)])
@pytest.mark.parametrize("case", TEAM_CASES)
def test_teams_and_parallel_members_give_the_very_same_weights(case, members, threads, small_teams):
    network, rule, states, examples = start(case, members)
    alone = train(FusedEngine(network, rule, states), rule, examples, members, range(3))
    together = train(FusedEngine(network, rule, states, threads), rule, examples, members, range(3))
    np.testing.assert_equal(together, alone)


@pytest.mark.parametrize("case", TEAM_CASES)
def test_a_worker_does_the_pieces_of_late_team_mates_and_no_figure_shows_it(case, small_teams, monkeypatch):
    network, rule, states, examples = start(case)
    work, team_sizes = Pass(np.arange(LENGTH), np.full(-(-LENGTH // rule.batch_size), 0.01)), []

    def one_pass(threads):
        engine = FusedEngine(network, rule, states, threads)
        totals = engine.train(engine.load(examples), {0: work})[0]
        engine.close()
        return vars(totals), engine.weights(0)

    def last_worker_first(_, jobs, *__):
        team_sizes.append(len(jobs))
        return [job() for job in reversed(jobs)]

    alone, together = one_pass(1), one_pass(3)
    monkeypatch.setattr(Threads, "run", last_worker_first)
    np.testing.assert_equal(one_pass(3), together)
    assert team_sizes == [3]
    for name, expected in alone[0].items():
        np.testing.assert_allclose(together[0][name], expected, rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("work_each", [1, 1e12], ids=["the caller works", "the caller waits"])
def test_a_held_thread_keeps_no_other_job_waiting(work_each):
    threads, last_is_done = Threads(2), threading.Event()
    jobs = [lambda: last_is_done.wait(30), lambda: 1, lambda: 2, lambda: 3, last_is_done.set]
    assert threads.run(jobs, work_each) == [True, 1, 2, 3, None]
    threads.close()


@pytest.mark.parametrize("work_each", [1, 1e12], ids=["the caller works", "the caller waits"])
@pytest.mark.parametrize("failing", [0, 1])
def test_a_failing_job_stops_the_others_and_is_raised(failing, work_each):
    threads, both_began, begun_later = Threads(2), threading.Barrier(2, timeout=30), []

    def job(number):
        both_began.wait()
        if number == failing:
            raise ZeroDivisionError
        while not threads.stop[0]:  # as a kernel waits for its team
            threading.Event().wait(0.001)

    with pytest.raises(ZeroDivisionError):
        threads.run([lambda: job(0), lambda: job(1), lambda: begun_later.append(2)], work_each)
    assert not begun_later


@pytest.mark.parametrize("case", ["everything", "deep", "muon, embedded"])
def test_what_each_worker_writes_starts_a_line_of_128_bytes(case):
    network, rule, _, examples = start(case)
    layout = Layout(network)
    space = workspace.Workspace(layout, rule, workers=3)
    space.prepare(workspace.Chunk(examples.rows, examples), np.arange(LENGTH), team=3)
    work, layers = space._work[0], space._layers
    addresses = [work[name] for name in ("counters", "totals", "scratch", "touched", "entry_links", "values")]
    addresses += [*layers["sums"], *layers["deltas"], *layers["unit_gradients"]]
    floats = [work[name] for name in ("scratch_size", "nonzeros", "column_stride", "moment_distance")]
    floats += [
        2 * work["totals_stride"],
        *layers["weights_at"],
        *layers["bias_at"],
        *layout.columns["table_at"],
    ]
    assert not (np.array(addresses) % 128).any() and not (np.array(floats) % 32).any()


@pytest.mark.parametrize("beta", [0.0, 0.5, 0.9, 0.95, 0.999])
def test_adams_correction_is_exact_at_every_step(beta):
    steps = np.arange(1.0, 50_000, 7).tolist()
    assert [_correction.py_func(beta, step) for step in steps] == [1 - beta**step for step in steps]


@pytest.mark.parametrize("case", ["everything", "softmax"])
def test_a_new_engine_carries_on_exactly_from_a_state(case):
    network, rule, states, examples = start(case)
    unbroken = train(FusedEngine(network, rule, states), rule, examples, 1, range(4))
    first = FusedEngine(network, rule, states)
    train(first, rule, examples, 1, range(2))
    np.testing.assert_equal(
        train(FusedEngine(network, rule, [first.state(0)]), rule, examples, 1, [2, 3]), unbroken
    )


def test_recall_returns_only_remembered_members():
    network, rule, states, examples = start("everything", members=2)
    engine = FusedEngine(network, rule, states)
    engine.remember([0])
    trained = train(engine, rule, examples, 2, [0])
    engine.recall()
    np.testing.assert_equal([engine.weights(0), engine.weights(1)], [states[0].weights, trained[1]])


def test_dropout_masks_have_their_rate_and_no_pattern():
    masks = np.array([kept(seed=3, step=step, stream=0, shape=(64, 100), dropout=0.3) for step in range(50)])
    assert masks.mean() == pytest.approx(0.7, abs=0.005)
    for axis in range(3):
        assert abs(np.corrcoef(masks.ravel(), np.roll(masks, 1, axis).ravel())[0, 1]) < 0.01


@pytest.mark.skipif('platform.machine() not in ("x86_64", "AMD64")', reason="only x86 is slowed by denormals")
def test_a_dead_units_moments_reach_zero_rather_than_denormals():
    network, rule = mlp(Inputs(2), (4,), 1), StepRule(1)
    rng = np.random.default_rng(0)
    weights = random_weights(network, rng) | {"bias0": np.full(4, -100, np.float32)}
    moments = {name: np.full_like(array, 1e-36) for name, array in weights.items()}
    engine = FusedEngine(network, rule, [MemberState(weights, 0, 1, moments, moments)])
    train(engine, rule, random_examples(network, LENGTH, rng), 1, [0])
    assert not engine.state(0).first_moments["weight0"].any()
    assert np.float32(1e-38) / np.float32(100) > 0  # the caller's own arithmetic is left as it was


def test_indexes_are_checked_before_a_kernel_sees_them():
    network, rule, states, examples = start("everything")
    engine, rows = FusedEngine(network, rule, states), examples.rows
    for broken, message in [
        (replace(examples, rows=replace(rows, codes=rows.codes + 1)), "code is out of range"),
        (replace(examples, rows=replace(rows, codes=rows.codes - 1)), "code is out of range"),
        (replace(examples, rows=replace(rows, numbers=rows.numbers[:, 1:])), "network's shape"),
        (replace(examples, targets=examples.targets + 1), "class index is out of range"),
    ]:
        with pytest.raises(InvariantError, match=message):
            engine.load(broken)
    for row in (-1, LENGTH):
        with pytest.raises(InvariantError, match="row number is out of range"):
            engine.train(engine.load(examples), {0: Pass(np.array([row]), np.ones(1))})
