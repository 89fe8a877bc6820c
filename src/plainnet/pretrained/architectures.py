"""The architectures that can be run: what each calls its weights, and how it differs from the others."""

from dataclasses import dataclass, replace
from typing import Literal

Modality = Literal["text", "image"]


@dataclass(frozen=True)
class Architecture:
    """A name within a block follows `block`, whose braces take the block's number."""

    modality: Modality
    attention: tuple[str, str, str, str]  # the query, key, value and output matrices
    feed_forward: tuple[str, str]
    norms: tuple[str, str]  # one for each half of a block
    outer_norm: str  # before the blocks, or after them if `norm_first`
    block: str = "encoder.layer.{}."
    norm_first: bool = False  # each half normalises its input, and not the sum of its input and output
    scales: tuple[str, ...] = ()  # a factor on each unit of each half's output
    first_position: int = 0
    distance_bias: str = ""  # a table of what attention adds for each distance between two tokens


_BERT = Architecture(
    "text",
    ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    ("intermediate.dense", "output.dense"),
    ("attention.output.LayerNorm", "output.LayerNorm"),
    "embeddings.LayerNorm",
)
_ROBERTA = replace(_BERT, first_position=2)
_VIT = Architecture(
    "image",
    (
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
        "attention.output.dense",
    ),
    ("intermediate.dense", "output.dense"),
    ("layernorm_before", "layernorm_after"),
    "layernorm",
    norm_first=True,
)

# By `model_type` in config.json.
ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "mpnet": replace(
        _ROBERTA,
        attention=("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o"),
        norms=("attention.LayerNorm", "output.LayerNorm"),
        distance_bias="encoder.relative_attention_bias.weight",
    ),
    "distilbert": replace(
        _BERT,
        attention=("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
        feed_forward=("ffn.lin1", "ffn.lin2"),
        norms=("sa_layer_norm", "output_layer_norm"),
        block="transformer.layer.{}.",
    ),
    "vit": _VIT,
    "dinov2": replace(
        _VIT,
        feed_forward=("mlp.fc1", "mlp.fc2"),
        norms=("norm1", "norm2"),
        scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
    ),
}
