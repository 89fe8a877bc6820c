"""Progress on standard error: a bar on a terminal, and a line for each network elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from plainnet.forecasting.mixture import OnProgress


@contextmanager
def show_progress(title: str, verbose: bool) -> Iterator[OnProgress]:
    if not verbose:
        yield lambda done, name: None
    elif not sys.stderr.isatty():
        yield lambda done, name: print(f"{title} {done:.0%}  {name}", file=sys.stderr)
    else:
        import rich.console
        import rich.progress

        with rich.progress.Progress(
            title,
            rich.progress.BarColumn(),
            "{task.percentage:.0f}%  {task.description}",
            rich.progress.TimeElapsedColumn(),
            console=rich.console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task("", total=1)
            yield lambda done, name: bar.update(task, completed=done, description=name)
