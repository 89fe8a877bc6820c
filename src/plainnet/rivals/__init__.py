"""The models that an MLP is weighed against.

Each is imported on first use: LightGBM and PyTorch can crash when one process loads both.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plainnet.rivals.catboost import CatBoost
    from plainnet.rivals.cnn import CNN
    from plainnet.rivals.lightgbm import LightGBM
    from plainnet.rivals.recurrent import LSTM, RNN
    from plainnet.rivals.tabnet import TabNet
    from plainnet.rivals.tabtransformer import TabTransformer
    from plainnet.rivals.transformer import Transformer

__all__ = ["CNN", "LSTM", "RNN", "CatBoost", "LightGBM", "TabNet", "TabTransformer", "Transformer"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'plainnet.rivals' has no attribute {name!r}")
    from plainnet.rivals.catalogue import RIVALS

    return RIVALS[name.lower()].load()
