"""The command line: one file a command, parsing and printing only.

Commands import the library inside their bodies, so that `--help` does not wait for it.
"""

import errno
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from plainnet.cli.app import app
from plainnet.cli.output import messages_to_stderr, silence, tell, use_utf8_unless_on_a_terminal
from plainnet.cli.termination import exiting_on_sigterm
from plainnet.support.collector import spare_the_collector
from plainnet.support.errors import InputError
from plainnet.support.launch import current_launch
from plainnet.support.wording import called_from


def _expanded(arguments: Sequence[str]) -> list[str]:
    """With the home folder for each ~/ that the shell has left, as those of Windows do.

    Left to find the arguments, Typer on Windows would also expand each * and %NAME%. That would break a
    pattern of files, and the name of a column such as "paid?".
    """
    return [os.path.expanduser(each) if each.startswith(("~/", "~\\")) else each for each in arguments]  # noqa: PTH111


def _is_from_a_closed_pipe(error: OSError) -> bool:
    """Whether the output's reader has gone, as `head` does. Windows calls that an invalid argument."""
    if error.errno in (errno.EPIPE, errno.EINVAL):
        try:
            os.write(1, b"\n")
        except OSError:
            return True
    return False


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0, or with 2 and a message if the input was at fault."""
    if arguments is None:
        spare_the_collector()
    use_utf8_unless_on_a_terminal()
    rank = current_launch().rank
    where = f" on rank {rank}" if rank else ""  # any rank may be the only one to meet a fault
    termination = exiting_on_sigterm() if arguments is None else nullcontext()
    with termination, messages_to_stderr(), called_from(command_line=True):
        try:
            typed = sys.argv[1:] if arguments is None else arguments
            with silence() if rank else nullcontext():
                try:
                    app(args=_expanded(typed), prog_name="plainnet", obj=tuple(typed))  # a report quotes it
                finally:
                    sys.stdout.flush()
        except InputError as error:
            tell(f"Error{where}: {error}")
            sys.exit(2)
        except OSError as error:
            reader_has_left = _is_from_a_closed_pipe(error)
            if not reader_has_left and error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail again
            if reader_has_left:
                sys.exit(1)
            tell(f"Error{where}: cannot write the output: {error.strerror}.")
            sys.exit(2)
        except MemoryError:
            tell(f"Error{where}: there is not enough memory for this data and these settings.")
            sys.exit(2)
