"""The command line: one file a command, parsing and printing only.

Commands import the library inside their bodies, so that `--help` does not wait for it.
"""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from plainnet.cli.app import app
from plainnet.cli.output import messages_to_stderr, silence, tell
from plainnet.cli.termination import exiting_on_sigterm
from plainnet.support.errors import InputError
from plainnet.support.launch import current_launch
from plainnet.support.wording import called_from


def _spare_the_collector() -> None:
    """What imports create lives to the end, yet searching it for cycles would take a fifth of a small fit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0, or with 2 and a message if the input was at fault."""
    if arguments is None:
        _spare_the_collector()
    rank = current_launch().rank
    where = f" on rank {rank}" if rank else ""  # any rank may be the only one to meet a fault
    termination = exiting_on_sigterm() if arguments is None else nullcontext()
    with termination, messages_to_stderr(), called_from(command_line=True):
        try:
            typed = sys.argv[1:] if arguments is None else arguments
            with silence() if rank else nullcontext():
                try:
                    app(args=arguments, prog_name="plainnet", obj=tuple(typed))  # a report quotes the command
                finally:
                    sys.stdout.flush()
        except InputError as error:
            tell(f"Error{where}: {error}")
            sys.exit(2)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail again
            tell(f"Error{where}: cannot write the output: {error.strerror}.")
            sys.exit(2)
        except MemoryError:
            tell(f"Error{where}: there is not enough memory for this data and these settings.")
            sys.exit(2)
