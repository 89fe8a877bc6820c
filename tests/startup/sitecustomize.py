"""Runs first in each Python that a test starts, as conftest.py puts this folder on their PYTHONPATH.

They do little but import, and searching the imports for garbage would take a quarter of their time.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
