"""Real ranks under torchrun, on loopback."""
# ruff: noqa: F811  (the fixture is imported, then named as an argument)

import json
import socket
from pathlib import Path

import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scale_data import PATIENCE, assert_same_history, assert_same_weights, shop_table, started, wait_for

from plainnet import load

FIT = ("fit", "rows.csv", "--device", "cpu")


def torchrun(nodes=1, each=2):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    where = ("--master-addr", "127.0.0.1", "--master-port", port)
    return ("-m", "torch.distributed.run", "--nnodes", nodes, "--nproc-per-node", each, *where)


def run_ranks(*arguments):
    with started(*arguments, launcher=torchrun()) as job:
        out, err = job.communicate(timeout=PATIENCE)
    assert job.returncode == 0, err
    return out, err


@pytest.mark.parametrize(
    "flags",
    [
        # 241 training rows: the last batch has one, so the second rank has none, and 15 splits unevenly.
        ("--target", "sales", "--batch-size", 15, "--validation-fraction", 0, "--dropout", 0.2),
        ("--target", "grade", "--text", "town", "--chunk-rows", 100, "--class-weight", "balanced"),
    ],
)
def test_two_ranks_match_one_process_and_only_the_first_speaks(plainnet, flags):
    shop_table(241).write_csv("rows.csv")
    command = (*FIT, *flags, "--test", "rows.csv", "--epochs", 2, "--learning-rate", 0.002, "--json")
    alone = plainnet(*command, "--out", "alone.plainnet").json
    out, err = run_ranks(*command, "--out", "ranks.plainnet")
    assert json.loads(out)["metrics"] == pytest.approx(alone["metrics"], rel=1e-3)
    assert err.count("Saved ranks.plainnet") == err.count("One process would be faster") == 1
    ranks, alone = load("ranks.plainnet"), load("alone.plainnet")
    assert_same_weights(ranks, alone, 1e-4)
    assert_same_history(ranks, alone, 1e-3)


def test_a_lost_rank_ends_the_job_and_a_restart_continues(plainnet):
    shop_table(300).write_csv("rows.csv")
    command = (*FIT, "--target", "sales", "--recipe", "textbook", "--activation", "tanh", "--epochs", 100)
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
    assert_same_weights(load("ranks.plainnet"), load("alone.plainnet"), 1e-3)


@pytest.mark.parametrize("same_data", [True, False])
def test_two_nodes_with_folders_of_their_own(tmp_path, same_data):
    table, launcher = shop_table(200), torchrun(nodes=2, each=1)
    first, second = tmp_path / "first", tmp_path / "second"
    for folder, rows in (
        (first, table),
        (second, table if same_data else table.with_columns(-pl.col("age"))),
    ):
        folder.mkdir()
        rows.write_csv(folder / "rows.csv")
    command = (*FIT, "--target", "sales", "--epochs", 1, "--checkpoint", "progress", "--out", "m.plainnet")
    with (
        started(*command, launcher=(*launcher, "--node-rank", 0), cwd=first) as lead,
        started(*command, launcher=(*launcher, "--node-rank", 1), cwd=second) as other,
    ):
        (_, err), (other_out, _) = lead.communicate(timeout=PATIENCE), other.communicate(timeout=PATIENCE)
    assert (other_out, list(second.iterdir())) == ("", [second / "rows.csv"])
    assert (first / "m.plainnet").exists() == (lead.returncode == other.returncode == 0) == same_data
    assert ("Rank 1 has other data" in err) != same_data
