"""A small builder for ONNX graphs."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from plainnet.support.version import __version__

Value = str  # the name of a tensor in the graph
Shape = Sequence[int | str]

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators

_OPSETS = (helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2))


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self, reserved: Sequence[str]) -> None:
        """No inner tensor takes one of the `reserved` names."""
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"_{number}") not in taken)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: Shape, meaning: str) -> Value:
        self._inputs[name] = helper.make_tensor_value_info(name, element_type(dtype), shape, meaning)
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: Shape) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def op(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        """An operand that is not a `Value` becomes a constant. A Python float is float64."""
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, outputs: int, operator: str, *operands: Any, **attributes: Any) -> list[Value]:
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        names = [next(self._names) for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=element_type(dtype))

    def join(self, matrices: Sequence[Value]) -> Value:
        return matrices[0] if len(matrices) == 1 else self.op("Concat", *matrices, axis=1)

    def interpolate(self, column: Value, points: np.ndarray, values: np.ndarray) -> Value:
        """As `np.interp`, for an (n, 1) float64 column."""
        if len(points) == 1:
            return self.op("Add", self.op("Mul", column, 0.0), values[0])
        passed = self.op("Div", self.op("Sub", column, points[:-1]), np.diff(points))
        passed = self.op("Min", self.op("Max", passed, 0.0), 1.0)
        return self.op("Add", self.op("MatMul", passed, np.diff(values)[:, None]), values[0])

    def look_up(self, strings: Value, codes: Mapping[str, int]) -> Value:
        """int64, with 0 for a string that is not listed."""
        keys, values = list(codes), list(codes.values())
        return self.op(
            "LabelEncoder",
            strings,
            domain="ai.onnx.ml",
            keys_strings=keys,
            values_int64s=values,
            default_int64=0,
        )

    def position(self, wanted: Value, keys: np.ndarray) -> Value:
        """Where each int64 is in `keys`; their count for one that is absent."""
        return self.op(
            "LabelEncoder",
            wanted,
            domain="ai.onnx.ml",
            keys_int64s=keys.tolist(),
            values_int64s=list(range(len(keys))),
            default_int64=len(keys),
        )

    def _constant(self, values: Any) -> Value:
        self._constants.append(numpy_helper.from_array(np.asarray(values), name := next(self._names)))
        return name

    def model(self, inputs: Sequence[str], metadata: dict[str, str]) -> onnx.ModelProto:
        """`inputs` gives their order."""
        opsets = [
            *_OPSETS,
            *[helper.make_opsetid(RUNTIME, 1)] * any(n.domain == RUNTIME for n in self._nodes),
        ]
        ordered = [self._inputs[name] for name in inputs]
        graph = helper.make_graph(self._nodes, "plainnet", ordered, self._outputs, self._constants)
        model = helper.make_model(
            graph,
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(_OPSETS),
            producer_name="plainnet",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model
