"""A kernel in parts, tried on a small one in fresh processes."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from engine_cases import CASES
from torch_oracle import random_examples, random_weights

from plainnet.engines.fused import sparse, workspace
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import MemberState, Pass
from plainnet.support.parts import Part, prepare

PARTS = """
from plainnet.support.parts import Part, entry

@Part
def double(x: float) -> float:
    return 2 * x

@Part
def unused(x: float) -> float:
    return -x

@Part
def total(x: float, count: int) -> float:
    return double(count) + x

@entry
def answer(x: float) -> float:
    return total(x, 3) if x > 0 else unused(x)
"""
MAIN = """
import json, pathlib, sys
from plainnet.support import parts
from small import answer, double, total, unused

if "stand by" in sys.argv:
    parts._compile_unclaimed = lambda *_: None
if "no python" in sys.argv:
    sys.executable = str(pathlib.Path(__file__).with_name("missing"))
parts.prepare([answer, total, double], cores=2)
try:
    refusal = answer(-1.0)
except RuntimeError as error:
    refusal = str(error)
compiled = sum(bool(each._dispatcher.stats.cache_misses) for each in (answer, total, double, unused))
print(json.dumps([answer(0.5), refusal, compiled]))
"""


@pytest.mark.parametrize(("circumstance", "compiled_here"), [("stand by", 0), ("no python", 3)])
def test_parts_are_compiled_by_whichever_process_can_and_only_when_wanted(
    tmp_path, circumstance, compiled_here
):
    (tmp_path / "small.py").write_text(PARTS)
    (tmp_path / "main.py").write_text(MAIN)
    environment = os.environ | {"PLAINNET_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-B", tmp_path / "main.py", circumstance]
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert json.loads(said) == [6.5, "small:unused was not prepared.", compiled_here]
    assert len(list((tmp_path / "cache").rglob("*.nbc"))) == 3


@pytest.mark.parametrize("case", CASES)
def test_a_network_asks_for_every_part_that_it_calls(case, monkeypatch):
    """Earlier tests have loaded every part, so the others' slots are emptied."""
    (network, rule), rng, asked = CASES[case], np.random.default_rng(0), []
    monkeypatch.setattr(workspace, "prepare", lambda wanted, cores: prepare(asked.extend(wanted) or wanted))
    engine = FusedEngine(network, rule, [MemberState(random_weights(network, rng), 0)])
    modules = [module for name, module in sys.modules.items() if name.startswith("plainnet.engines.fused.")]
    for part in {each for module in modules for each in vars(module).values() if isinstance(each, Part)}:
        if part not in asked:
            monkeypatch.setattr(part._slot, "value", None)
    chunk, rates = (
        engine.load(random_examples(network, 9, rng, False)),
        np.full(-(-9 // rule.batch_size), 0.01),
    )
    assert np.isfinite(engine.train(chunk, {0: Pass(np.arange(9), rates)})[0].loss)
    assert (sparse.step in asked) == bool(network.reads["sparse"])
