"""A transformer's blocks as a graph for ONNX Runtime, built from its safetensors file.

Products are in 8-bit integers. Each token is scaled by its own largest value, not by its batch's as usual, so
a row's features do not depend on the rows beside it.
"""

import numpy as np
import onnxruntime
from safetensors import safe_open

from plainnet.pretrained.source import WEIGHTS, Source
from plainnet.support.errors import require
from plainnet.support.graph import RUNTIME, Graph, Value

# AVX2 adds two products of a byte and a weight in 16 bits. Within this, no processor's sum overflows.
_LARGEST_WEIGHT = 64
_SLOWER_WHEN_FUSED = ["SkipLayerNormFusion"]


class Tensors:
    """A model's weights, read when asked for. A model saved with a head has them under a prefix."""

    def __init__(self, source: Source) -> None:
        self._name, self._file = source.pin.name, safe_open(source.folder / WEIGHTS, "np")
        prefixes = (f"{source.config['model_type']}.", "roberta.")
        self._keys = {}
        for key in self._file.keys():  # noqa: SIM118 (it is no dict)
            own = key.partition(".")[2] if key.startswith(prefixes) else key
            self._keys[own.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")] = key

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def __getitem__(self, name: str) -> np.ndarray:
        require(name in self, f"The pretrained encoder {self._name} has no weights named {name}.")
        return self._file.get_tensor(self._keys[name]).astype(np.float32, copy=False)


class Transformer:
    """Runs batches of sequences of one length, so nothing is padded or masked. A call uses one thread."""

    def __init__(self, source: Source, tensors: Tensors, quantised: bool = True) -> None:
        self._architecture, self._config, self._tensors = source.architecture, source.config, tensors
        self._quantised, self._graph = quantised, Graph(["tokens", "bias", "states"])
        self.width = len(tensors[f"{source.architecture.outer_norm}.weight"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(
            self._build(), options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_WHEN_FUSED
        )
        del self._graph

    def __call__(self, tokens: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
        """(batch, length, width) → the same. `bias` is (1, heads, length, length)."""
        return self._session.run(None, {"tokens": tokens} | ({} if bias is None else {"bias": bias}))[0]

    def _build(self) -> bytes:
        graph, names, config = self._graph, self._architecture, self._config
        heads = config.get("num_attention_heads") or config["n_heads"]
        x = graph.input("tokens", np.float32, ["batch", "length", self.width], "")
        biases = (
            [graph.input("bias", np.float32, [1, heads, "length", "length"], "")]
            if names.distance_bias
            else []
        )
        if not names.norm_first:
            x = self._norm(x, names.outer_norm)
        for number in range(config.get("num_hidden_layers") or config["n_layers"]):
            block = names.block.format(number)
            *projections, output = (block + name for name in names.attention)
            widen, narrow = (block + name for name in names.feed_forward)
            norms, scales = ([block + name for name in own] for own in (names.norms, names.scales))

            three = self._linear(self._norm(x, norms[0]) if names.norm_first else x, projections)
            inputs = *graph.several(3, "Split", three, axis=2), "", "", *biases
            attended = graph.op("MultiHeadAttention", *inputs, domain=RUNTIME, num_heads=heads)
            x = graph.op("Add", x, self._linear(attended, [output], *scales[:1]))
            x = x if names.norm_first else self._norm(x, norms[0])

            wide = self._linear(self._norm(x, norms[1]) if names.norm_first else x, [widen])
            x = graph.op(
                "Add", x, self._linear(graph.op("Gelu", wide, domain=RUNTIME), [narrow], *scales[1:])
            )
            x = x if names.norm_first else self._norm(x, norms[1])
        x = self._norm(x, names.outer_norm) if names.norm_first else x
        graph.output("states", x, np.float32, ["batch", "length", self.width])
        return graph.model(["tokens", *biases], {}).SerializeToString()

    def _norm(self, x: Value, name: str) -> Value:
        weights = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        return self._graph.op("LayerNormalization", x, *weights, epsilon=epsilon)

    def _linear(self, x: Value, names: list[str], scale: str = "") -> Value:
        """The outputs of several layers, side by side."""
        op, factor = self._graph.op, self._tensors[scale] if scale else np.float32(1)
        weight = np.concatenate([self._tensors[f"{name}.weight"] for name in names]).T * factor
        bias = np.concatenate([self._tensors[f"{name}.bias"] for name in names]) * factor
        if not self._quantised:
            return op("Add", op("MatMul", x, weight), bias)
        steps = np.abs(weight).max(axis=0).clip(min=1e-30) / _LARGEST_WEIGHT  # one for each output
        highest, lowest = op("ReduceMax", x, axes=[2]), op("ReduceMin", x, axes=[2])  # (batch, length, 1)
        top = op("Max", highest, op("Neg", lowest), np.float32(1e-20))
        step, zero = np.float32(1 / 127), np.uint8(128)
        integers = (
            op("QuantizeLinear", op("Div", x, top), step, zero),
            np.rint(weight / steps).astype(np.int8),
        )
        product = op("MatMulIntegerToFloat", *integers, step, steps, zero, domain=RUNTIME)
        return op("Add", op("Mul", product, top), bias)
