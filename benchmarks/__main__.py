"""Run the named benchmarks, or all that need no GPU, each in a process of its own."""

import argparse
import os
import subprocess
import sys

ALL = (
    "california", "startup", "large_table", "least_squares", "reading", "tables", "prediction", "intervals",
    "text", "fashion", "report", "rivals", "scale", "portfolio", "controls", "serving", "drift",
    "pretrained", "adamw", "p_values", "deciding", "forecasts", "additive", "privacy", "evaluation",
    "overload", "explanations", "bfloat16",
)  # fmt: skip

HELD_TO_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_ENABLE_CPU_FEATURES": "X86_V3",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=ALL)
parser.add_argument("--avx2", action="store_true", help="hold plainnet, NumPy, PyTorch and XLA to AVX2")
arguments, their_own = parser.parse_known_args()
environment = os.environ | (HELD_TO_AVX2 if arguments.avx2 else {})
for name in arguments.names:
    print(f"## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *their_own], check=True, env=environment)
