"""Progress on standard error: a bar on a terminal, and a line an epoch elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plainnet.training.progress import Progress


def _losses(progress: Progress) -> str:
    names = [name for name in ("train_loss", "val_loss") if name in progress.history]
    return "  ".join(f"{name} {progress.history[name][-1]:.4g}" for name in names)


@contextmanager
def show_progress(epochs: int, verbose: bool) -> Iterator[Callable[[Progress], None]]:
    if not verbose:
        yield lambda _: None
    elif not sys.stderr.isatty():
        yield lambda progress: print(
            f"epoch {progress.epochs}/{epochs}  {_losses(progress)}", file=sys.stderr
        )
    else:
        import rich.console
        import rich.progress

        with rich.progress.Progress(
            "Training",
            rich.progress.BarColumn(),
            "epoch {task.completed}/{task.total}  {task.description}",
            rich.progress.TimeRemainingColumn(compact=True),
            console=rich.console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task("", total=epochs)
            yield lambda progress: bar.update(task, completed=progress.epochs, description=_losses(progress))
