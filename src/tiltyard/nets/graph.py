"""Builds an ONNX graph node by node, in the forms that Unity's importers are known to load."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tiltyard.core.version import __version__

# Barracuda recommends opset 9, and Sentis and Inference Engine accept it.
OPSET, IR_VERSION = 9, 4
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


class Graph:
    """Every method returns the name of the value that it adds."""

    def __init__(self, for_barracuda: bool = False) -> None:
        self.for_barracuda = for_barracuda
        self._proto = onnx.GraphProto(name="policy")

    def input(self, name: str, shape: Sequence[int]) -> str:
        self._proto.input.append(helper.make_tensor_value_info(name, FLOAT, ["batch", *shape]))
        return name

    def weight(self, value: Any) -> str:
        name = f"weight_{len(self._proto.initializer)}"
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def scalar(self, value: float) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, np.float32)))

    def indices(self, values: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, /, *inputs: str, **attributes: Any) -> list[str]:
        name = f"{kind}_{len(self._proto.node)}"
        names = [name, *(f"{name}_{i}" for i in range(1, outputs))]
        self._proto.node.append(helper.make_node(kind, inputs, names, name, **attributes))
        return names

    def reshape(self, x: str, *shape: int) -> str:
        """To [batch, *shape]."""
        return self.op("Reshape", x, self.indices([-1, *shape]))

    def entities(self, x: str, count: int, features: int) -> str:
        """An input of them. Barracuda's tensors are channels-last, but are filled row by row."""
        if not self.for_barracuda:
            return x
        return self.reshape(self.op("Transpose", x, perm=[0, 2, 1]), count, features)

    def transpose(self, x: str, axis: int, rank: int = 4) -> str:
        """Swap `axis` with the next."""
        return self.op("Transpose", x, perm=[*range(axis), axis + 1, axis, *range(axis + 2, rank)])

    def output(self, name: str, value: str, shape: Sequence[int | str], kind: int = FLOAT) -> str:
        """Publish `value`, which no other node may use, under `name`."""
        next(node for node in self._proto.node if node.name == value).output[0] = name
        self._proto.output.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant_output(self, name: str, value: Any) -> str:
        """Barracuda looks these up among the stored weights, so they cannot be computed."""
        return self.output(name, self.op("Identity", self.weight(value)), np.shape(value))

    def model(self) -> onnx.ModelProto:
        return helper.make_model(
            self._proto,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="tiltyard",
            producer_version=__version__,
        )
