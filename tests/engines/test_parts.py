"""A kernel in parts, tried on a small one in fresh processes."""

import json
import os
import subprocess
import sys
from pkgutil import resolve_name

import numpy as np
import pytest
from engine_cases import CASES
from torch_oracle import random_examples, random_weights

from plainnet.engines.fused import head_start, sparse, workspace
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.steps import run_batches
from plainnet.engines.interface import MemberState, Pass
from plainnet.support.kernel_cache import CacheFolder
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

ALL = [answer, total, double]
"""
MAIN = """
import contextlib, json, pathlib, subprocess, sys, time
from plainnet.support import compiling

started, popen = [], subprocess.Popen
subprocess.Popen = lambda *given, **more: started.append(popen(*given, **more)) or started[-1]
here, circumstance = pathlib.Path(__file__).parent, sys.argv[1]
sys.executable = {"no python": str(here / "python"), "embedded": "/bin/sh", "none": None}.get(
    circumstance, sys.executable
)
if circumstance in ("stand by", "stuck"):  # this process goes on only once another has begun
    real = compiling._Claims.compile_unclaimed

    def after_the_others(claims, parts):
        while not claims._mark(parts[0 if circumstance == "stuck" else -1], "begun").exists():
            time.sleep(0.01)
        real(claims, parts)

    compiling._Claims.compile_unclaimed = after_the_others
if circumstance == "stuck":
    compiling._LONGEST_WAIT = 0.1

with compiling.compiling_ahead("small:ALL", int(circumstance == "ahead")):
    if circumstance == "ahead":
        started[0].wait()
    from plainnet.support import parts
    from small import ALL, answer, unused

    parts.prepare(ALL, cores=2)
try:
    refusal = answer(-1.0)
except RuntimeError as error:
    refusal = str(error)
compiled = sum(bool(each._dispatcher.stats.cache_misses) for each in (*ALL, unused))
print(json.dumps([answer(0.5), refusal, compiled, [each.poll() is not None for each in started]]))
"""
STUCK = """
import sys, time
if sys.argv[0].endswith("compiling.py"):
    answer.load = lambda: time.sleep(600)
"""


@pytest.mark.parametrize(
    ("circumstance", "compiled_here", "others"),
    [
        ("stand by", 0, 1),
        ("ahead", 0, 1),
        ("stuck", 3, 1),
        ("no python", 3, 0),
        ("embedded", 3, 0),
        ("none", 3, 0),
    ],
)
def test_parts_are_compiled_by_whichever_process_can_and_only_when_wanted(
    tmp_path, circumstance, compiled_here, others
):
    (tmp_path / "small.py").write_text(PARTS + (STUCK if circumstance == "stuck" else ""))
    (tmp_path / "main.py").write_text(MAIN)
    environment = os.environ | {"PLAINNET_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-B", tmp_path / "main.py", circumstance]
    said = subprocess.check_output(command, env=environment, text=True, timeout=300)
    assert json.loads(said) == [6.5, "small:unused was not prepared.", compiled_here, [True] * others]
    assert len(list((tmp_path / "cache").rglob("small.*.kernel"))) == 3


def test_a_head_start_is_taken_only_on_a_cold_cache_and_with_a_spare_core(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setenv("PLAINNET_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(head_start, "compiling_ahead", lambda *arguments: asked.append(arguments))
    head_start.head_start(n_jobs=1)
    head_start.head_start(n_jobs=2)
    assert [(resolve_name(name)[0], count) for name, count in asked] == [(run_batches, 0), (run_batches, 1)]

    kept = run_batches._dispatcher._cache
    CacheFolder(tmp_path / "kernels" / kept.folder.path.name).write(kept._name, "key", b"code")
    head_start.head_start(n_jobs=2)
    assert len(asked) == 2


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
