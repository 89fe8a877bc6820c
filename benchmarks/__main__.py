"""Run the named benchmarks, or all that need no GPU, each in a process of its own."""

import subprocess
import sys

ALL = (
    "california", "startup", "large_table", "least_squares", "reading", "tables", "prediction", "intervals",
    "text", "fashion", "report", "rivals", "scale", "portfolio", "controls", "serving", "drift",
    "pretrained",
)  # fmt: skip

for name in sys.argv[1:] or ALL:
    print(f"## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
