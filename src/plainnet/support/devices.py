"""Which device PyTorch should use."""

from plainnet.support.caller import option
from plainnet.support.errors import require
from plainnet.support.extras import require_extra


def choose_device(device: str) -> str:
    """Check that "cpu", "cuda", "cuda:N" or "mps" is there. "auto" takes a GPU if there is one."""
    kind, _, number = str(device).partition(":")
    require(
        (kind in ("auto", "cpu", "cuda", "mps") and not number) or (kind == "cuda" and number.isdecimal()),
        f'{option("device")} must be "auto", "cpu", "cuda", "cuda:N" or "mps", not {device!r}.',
    )
    if kind == "cpu":
        return kind
    require_extra("torch", "torch")
    import torch

    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind == "auto":
        return next((name for name, count in counts.items() if count), "cpu")
    require(
        int(number or 0) < counts[kind],
        f"PyTorch {torch.__version__} finds no device {device!r} here. Use {option('device', 'cpu')}.",
    )
    return device
