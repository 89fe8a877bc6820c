"""Every parameter of the estimators, declared once. Checks, docstrings, flags and help are made from these.

Nothing here imports a numerical library, so that `plainnet --help` starts at once.
"""
