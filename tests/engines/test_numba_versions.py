"""Living with Numba: a release whose private parts have changed, and a host that uses it too."""

import os
import pickle
import subprocess
import sys

import numpy as np
from engine_cases import CASES
from torch_oracle import random_examples, random_weights

from plainnet.support import jit, numba_internals, numba_plain

MISSING = "import numba.core.codegen; del numba.core.codegen.JITCodeLibrary"
CANNOT_LOAD = "import numba.core.compiler; numba.core.compiler.CompileResult._rebuild = lambda *_: None"
DOUBLE = """
from plainnet.support.jit import helper, kernel
twice = helper(lambda x: 2 * x)
print(kernel(lambda x: twice(x))(21))
"""


def run(script, folder, **environment):
    (folder / "main.py").write_text(script)
    environment = os.environ | {"PLAINNET_CACHE_DIR": str(folder / "cache"), **environment}
    done = subprocess.run(
        [sys.executable, "-B", folder / "main.py"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_installed_numba_takes_the_quick_way():
    assert jit.backend is numba_internals


def test_both_ways_compile_for_the_same_processor():
    assert numba_plain.processor() == numba_internals.processor()


def test_a_failed_self_test_falls_back_says_so_and_keeps_nothing(tmp_path):
    done = run(CANNOT_LOAD + DOUBLE, tmp_path)
    assert done.stdout == "42\n"
    assert "cannot keep its compiled kernels with Numba" in done.stderr
    assert not list(tmp_path.rglob("*.kernel"))


def test_a_warm_process_compiles_nothing_not_even_the_self_test(tmp_path):
    counting = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    from plainnet.support.jit import kernel
    kernel(lambda: 1)()
print(bool(recorder.buffer))
"""
    assert [run(counting, tmp_path).stdout for _ in range(2)] == ["True\n", "False\n"]


TRAINING = """
import pickle, sys
import numpy as np
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import MemberState, Pass
from plainnet.support import jit

def train(network, rule, weights, examples):
    engine = FusedEngine(network, rule, [MemberState(weights, seed=3)])
    chunk, rows = engine.load(examples), np.arange(examples.rows.length)
    loss = engine.train(chunk, {0: Pass(rows, np.full(-(-len(rows) // rule.batch_size), 0.01))})[0].loss
    return loss, engine.weights(0), engine.outputs(chunk, {0: rows})[0]

if __name__ == "__main__":
    with open(sys.path[0] + "/job", "rb+") as file:
        job = pickle.load(file)
        pickle.dump((jit.backend.__name__, train(*job)), file)
"""


def test_without_numbas_private_parts_a_network_trains_to_the_same_bits(tmp_path):
    (network, rule), rng = CASES["silu"], np.random.default_rng(0)
    job = network, rule, random_weights(network, rng), random_examples(network, 100, rng)
    (tmp_path / "job").write_bytes(pickle.dumps(job))
    run(MISSING + TRAINING, tmp_path)
    with (tmp_path / "job").open("rb") as file:
        _, (backend, plainly) = pickle.load(file), pickle.load(file)
    exec(TRAINING, usual := {"__name__": "usual"})
    assert backend == numba_plain.__name__
    np.testing.assert_equal(plainly, usual["train"](*job))


def test_the_hosts_own_numba_code_is_left_alone_even_in_another_thread(tmp_path):
    """The host caches beside its source, hears nothing from us, and its built-ins count references."""
    script = """
import sys, threading
import numba, numpy as np
from numba.core import event
from numba.core.registry import cpu_target

def shared():
    listeners = {kind: list(each) for kind, each in event._registered.items() if each}
    return listeners, {name: value for name, value in vars(numba.config).items() if name.isupper()}

before, changes = shared(), []

class Watched(type(numba.config)):
    def __setattr__(self, name, value):
        changes.append(name)
        super().__setattr__(name, value)

numba.config.__class__ = Watched

@numba.njit(cache=True)
def host(values):
    return (values[1:] * 2.0 + 1).sum() / round(values[2], 1)

def ours():
    from plainnet.engines.fused import matrix
    from plainnet.support.jit import helper, kernel
    from plainnet.support.parts import prepare

    prepare([matrix.transpose])
    largest = helper(lambda values: round(values[2], 1))
    found.append(kernel(lambda values: largest(values))(np.arange(3.0)))

found, threads = [], [threading.Thread(target=ours) for _ in range(2)]
for thread in threads:
    thread.start()
assert host(np.arange(3.0)) == 4
for thread in threads:
    thread.join()
assert found == [2, 2] and not changes and shared() == before
from plainnet.support.numba_internals import _UNCOUNTED_BUILTINS
assert _UNCOUNTED_BUILTINS, "the helper was to use a built-in"
hosts = cpu_target.target_context.cached_internal_func.values()
assert not {id(each) for each in hosts} & {id(each) for each in _UNCOUNTED_BUILTINS.values()}
"""
    run(script, tmp_path)
    assert [path.parent.name for path in tmp_path.rglob("*.nbi")] == ["__pycache__"]


def test_a_host_that_turns_numba_off_can_still_import_us_and_is_told_why_it_cannot_fit(tmp_path):
    script = """
from plainnet.engines.fused import steps
from plainnet.support.errors import InputError
from plainnet.support.jit import kernel

for attempt in (steps.run_batches.load, kernel(lambda: 1)):
    try:
        attempt()
    except InputError as error:
        print(error)
"""
    assert run(script, tmp_path, NUMBA_DISABLE_JIT="1").stdout.count("Unset NUMBA_DISABLE_JIT") == 2
