"""Multilayer perceptrons and linear models for tables, text and images."""

import lazy_loader

import plainnet.support.launch  # noqa: F401  (it notes which process this is, before any fork)

# The names in __init__.pyi load on first use, so `plainnet --help` waits for no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
