"""Real ranks under torchrun, on loopback."""
# ruff: noqa: F811  (the fixture is imported, then named as an argument)

import json
import socket
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scale_data import PATIENCE, assert_same_history, assert_same_weights, shop_table, started, wait_for

from plainnet import load, scan_table
from plainnet.datasets.streaming import Skipped
from plainnet.encoders.rows import Examples, Inputs, Rows
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.io import parquet
from plainnet.model.network import perceptron
from plainnet.model.objectives import SquaredError
from plainnet.ranks.spread import SpreadEngine
from plainnet.support.team import Team, current_team

FIT = ("fit", "rows.csv", "--device", "cpu")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(nodes=1, each=2):
    where = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    return ("-m", "torch.distributed.run", "--nnodes", nodes, "--nproc-per-node", each, *where)


def nodes_under_torchrun():
    launcher = torchrun(nodes=2, each=1)
    return [{"launcher": (*launcher, "--node-rank", rank)} for rank in range(2)]


def bare_nodes():
    """Two nodes with the variables that torchrun gives them, which spares two imports of PyTorch."""
    job = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    job |= {"WORLD_SIZE": "2", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
    return [{"variables": job | {"RANK": rank}} for rank in "01"]


def run_ranks(*arguments):
    with started(*arguments, launcher=torchrun()) as job:
        out, err = job.communicate(timeout=PATIENCE)
    assert job.returncode == 0, err
    return out, err


def test_ranks_that_share_each_batch_match_one_process_and_only_the_first_speaks(plainnet):
    shop_table(241).write_csv("rows.csv")
    # 241 training rows: the last batch has one, so the second rank has none, and 15 splits unevenly.
    flags = ("--target", "grade", "--text", "town", "--batch-size", 15, "--validation-fraction", 0)
    flags += ("--dropout", 0.2, "--class-weight", "balanced")
    command = (*FIT, *flags, "--test", "rows.csv", "--epochs", 2, "--learning-rate", 0.002, "--json")
    alone = plainnet(*command, "--out", "alone.plainnet").json
    out, err = run_ranks(*command, "--engine", "torch", "--out", "ranks.plainnet")
    assert json.loads(out)["metrics"] == pytest.approx(alone["metrics"], rel=1e-3)
    assert err.count("Saved ranks.plainnet") == err.count("One process would be faster") == 1
    ranks, alone = load("ranks.plainnet"), load("alone.plainnet")
    assert_same_weights(ranks, alone, 1e-4)
    assert_same_history(ranks, alone, 1e-3)


def write_parts(folder, spoil=lambda text: text):
    """Five files, and so five blocks. Those of the second rank have all that is rare or wrong."""
    folder.mkdir()
    for number in range(5):
        table = shop_table(150, number).drop("sales")
        if number == 1:
            table[3, "grade"], table[4, "grade"], table[5, "town"] = "top", None, "Bern"
            table[6, "age"] = None
        if number == 3:
            table[7, "area"] = float("inf")
            (folder / "3.csv").write_text(spoil(table.write_csv()))
        else:
            table.write_parquet(folder / f"{number}.parquet")


def test_ranks_that_share_a_stream_and_its_members_give_the_very_model_of_one_process(plainnet):
    write_parts(Path("parts"), lambda text: text + "1,2,3,4,5,6\n1,2,Hue,low\n")
    command = ("fit", "parts", "--target", "grade", "--chunk-rows", 60, "--skip-bad-rows", "--json")
    command += ("--members", 3, "--epochs", 6, "--patience", 1, "--class-weight", "balanced")
    command += ("--hidden-layer-sizes", 16)
    alone = plainnet(*command, "--out", "alone.plainnet")
    out, err = run_ranks(*command, "--engine", "fused", "--out", "ranks.plainnet")
    assert json.loads(out)["metrics"] == alone.json["metrics"]
    warnings = [{line for line in said.splitlines() if "Warning: " in line} for said in (alone.err, err)]
    assert len(warnings[0]) >= 3
    assert warnings[0] == {line for line in warnings[1] if "ranks" not in line}
    ranks, alone = load("ranks.plainnet"), load("alone.plainnet")
    assert "top" in ranks.classes_
    assert_same_weights(ranks, alone)
    assert_same_history(ranks, alone)


class LoneRank(Team):
    """The second of two ranks, with the first standing by."""

    rank, size = 1, 2

    def on_each(self, function):
        own = function()
        return [{tuple: (0, Skipped()), list: []}[type(own)], own]


def test_a_rank_reads_only_its_own_blocks(tmp_path, monkeypatch):
    pl.DataFrame({"row": range(6000)}).write_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(parquet, "_MOST_CHUNK_ROWS", 500)
    token = current_team.set(LoneRank())
    try:
        read = list(scan_table(tmp_path / "rows.parquet").share(lambda chunk, _: chunk["row"][0]))
    finally:
        current_team.reset(token)
    assert read == [1500, 2000, 2500, 4500, 5000, 5500]


def test_members_that_meet_every_few_steps_train_as_in_one_stretch():
    network, examples, weights = small_case()
    ranks = SimpleNamespace(rank=0, size=1, from_each=lambda own: [own], from_rank=lambda _, call: call())
    job = network, StepRule(4, dropout=(0.2,)), [MemberState(weights, 1), MemberState(weights, 2)], 1
    passes = {0: Pass(np.arange(30), np.full(8, 0.01)), 1: Pass(np.arange(9), np.full(3, 0.01))}
    whole, cut = FusedEngine(*job), SpreadEngine(*job, ranks, stretch=3)
    totals = [engine.train(engine.load(examples), passes) for engine in (whole, cut)]
    for member in passes:
        assert totals[1][member].steps == totals[0][member].steps
        assert totals[1][member].loss == pytest.approx(totals[0][member].loss)
        np.testing.assert_equal(cut.weights(member), whole.weights(member))


def small_case():
    rng, network = np.random.default_rng(0), perceptron(Inputs(numbers=3), (8,), SquaredError(1))
    X = rng.normal(size=(30, 3)).astype(np.float32)
    weights = {
        name: rng.normal(size=shape).astype(np.float32) for name, shape in network.weight_shapes.items()
    }
    return network, Examples(Rows(30, X), X[:, :1] ** 2), weights


def test_a_lost_rank_ends_the_job_and_a_restart_continues(plainnet):
    shop_table(300).write_csv("rows.csv")
    command = (*FIT, "--target", "sales", "--recipe", "textbook", "--activation", "tanh", "--epochs", 100)
    command += ("--members", 2)
    resumable = (*command, "--checkpoint", "progress", "--out", "ranks.plainnet")
    with started(*resumable, launcher=torchrun()) as job:
        wait_for(Path("progress/fit-1.checkpoint").exists, job)
        next(rank for rank in job.children() if rank.environ().get("RANK") == "1").kill()
        _, err = job.communicate(timeout=PATIENCE)
    assert job.returncode != 0
    assert "rank was lost" in err
    assert not Path("ranks.plainnet").exists()
    assert "Continuing from" in run_ranks(*resumable)[1]
    plainnet(*command, "--out", "alone.plainnet")
    assert_same_weights(load("ranks.plainnet"), load("alone.plainnet"))


@pytest.mark.parametrize(
    ("same_data", "flags", "nodes"),
    [(True, (), nodes_under_torchrun), (False, (), bare_nodes), (False, ("--stream",), bare_nodes)],
)
def test_two_nodes_with_folders_of_their_own(tmp_path, same_data, flags, nodes):
    table, (first_node, second_node) = shop_table(200), nodes()
    first, second = tmp_path / "first", tmp_path / "second"
    for folder, rows in (
        (first, table),
        (second, table if same_data else table.with_columns(-pl.col("age"))),
    ):
        folder.mkdir()
        rows.write_csv(folder / "rows.csv")
    command = (*FIT, "--target", "sales", "--epochs", 1, "--checkpoint", "progress", "--out", "m.plainnet")
    command += flags
    with (
        started(*command, **first_node, cwd=first) as lead,
        started(*command, **second_node, cwd=second) as other,
    ):
        (_, err), (other_out, _) = lead.communicate(timeout=PATIENCE), other.communicate(timeout=PATIENCE)
    assert (other_out, list(second.iterdir())) == ("", [second / "rows.csv"])
    assert (first / "m.plainnet").exists() == (lead.returncode == other.returncode == 0) == same_data
    assert ("Rank 1 has other data" in err) != same_data
