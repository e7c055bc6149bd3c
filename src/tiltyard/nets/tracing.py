"""A JAX function of one agent's observation, as ONNX nodes for a batch of them.

What does not depend on the observation is computed here, and becomes a weight. Every other value
has the shape that JAX gives it, with the batch as one more axis in front.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from tiltyard.core.errors import ConfigError
from tiltyard.nets.graph import FLOAT, Graph

_ELEMENTWISE = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "pow")},
    **{name: name.capitalize() for name in ("neg", "abs", "exp", "log", "sqrt", "tanh", "erf")},
    "sin": "Sin",
    "cos": "Cos",
    "logistic": "Sigmoid",
    "gt": "Greater",
    "lt": "Less",
}
_OPPOSITES = {"ge": "Less", "le": "Greater"}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}
_UNCHANGED = {"stop_gradient", "copy", "copy_p"}


class Value(NamedTuple):
    """An ONNX value, with its shape for one agent."""

    name: str
    shape: tuple[int, ...]


def translate(function: Callable[[Any], Any], shape: Sequence[int], graph: Graph, x: str) -> str:
    traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct(shape, np.float32))
    (result,) = _Translator(graph).run(traced, [Value(x, tuple(shape))])
    if not isinstance(result, Value):
        raise ConfigError("its result does not depend on the observation")
    return result.name


class _Translator:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._op = graph, graph.op

    def run(self, traced: Any, inputs: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(traced, "jaxpr", traced)
        known = dict(zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True))
        known |= zip(jaxpr.invars, inputs, strict=True)

        def read(variables: Sequence[Any]) -> list[Any]:
            return [v.val if isinstance(v, core.Literal) else known[v] for v in variables]

        for equation in jaxpr.eqns:
            results = self._results(equation, read(equation.invars))
            known |= zip(equation.outvars, results, strict=True)
        return read(jaxpr.outvars)

    def _results(self, equation: Any, given: list[Any]) -> Sequence[Any]:
        primitive, params = equation.primitive, equation.params
        kind = primitive.name
        if kind in ("jit", "pjit", "custom_jvp_call", "custom_vjp_call"):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], given)
        if not any(isinstance(each, Value) for each in given):
            constant = primitive.bind(*given, **params)
            return constant if primitive.multiple_results else [constant]
        shapes = [tuple(variable.aval.shape) for variable in equation.outvars]
        if kind == "split":
            axis, sizes = params["axis"] + 1, list(map(int, params["sizes"]))
            names = self._graph.ops("Split", len(sizes), given[0].name, axis=axis, split=sizes)
            return list(map(Value, names, shapes))
        return [Value(self._node(kind, given, params, shapes[0]), shapes[0])]

    def _node(self, kind: str, given: list[Any], params: Any, shape: tuple[int, ...]) -> str:
        op, first = self._op, given[0]
        match kind:
            case _ if kind in _ELEMENTWISE:
                return op(_ELEMENTWISE[kind], *self._aligned(given, shape))
            case _ if kind in _OPPOSITES:
                return op("Not", op(_OPPOSITES[kind], *self._aligned(given, shape)))
            case _ if kind in _REDUCTIONS:
                axes = [axis + 1 for axis in params["axes"]]
                return op(_REDUCTIONS[kind], first.name, axes=axes, keepdims=0)
            case _ if kind in _UNCHANGED:
                return str(first.name)
            case "convert_element_type" if params["new_dtype"] == np.float32:
                return op("Cast", first.name, to=FLOAT)
            case "integer_pow" | "square":
                return op("Pow", first.name, self._graph.weight(params.get("y", 2)))
            case "rsqrt":
                return op("Reciprocal", op("Sqrt", first.name))
            case "expm1":
                return op("Sub", op("Exp", first.name), self._graph.weight(1))
            case "select_n" if isinstance(first, Value) and len(given) == 3:
                which, otherwise, then = self._aligned(given, shape)
                return op("Where", which, then, otherwise)
            case "select_n" if len(given) == 3 and np.ptp(np.asarray(first, int)) == 0:
                return self._aligned([given[1 + int(np.max(first))]], shape)[0]
            case "stack" if all(isinstance(each, Value) for each in given):
                single = [1 if i == params["axis"] else size for i, size in enumerate(shape)]
                parts = (self._graph.reshape(each.name, *single) for each in given)
                return op("Concat", *parts, axis=params["axis"] + 1)
            case "reshape" | "squeeze" | "expand_dims":
                return self._graph.reshape(first.name, *shape)
            case "transpose":
                return self._transposed(first.name, params["permutation"])
            case "broadcast_in_dim":
                sizes = dict(zip(params["broadcast_dimensions"], first.shape, strict=True))
                y = self._graph.reshape(first.name, *(sizes.get(i, 1) for i in range(len(shape))))
                grows = math.prod(shape) > math.prod(first.shape)
                return op("Add", y, self._graph.weight(np.zeros(shape))) if grows else y
            case "concatenate" if all(isinstance(each, Value) for each in given):
                return op("Concat", *(each.name for each in given), axis=params["dimension"] + 1)
            case "slice" | "gather" | "rev" | "dynamic_slice" if self._only_first_varies(given):
                return self._rearranged(kind, given, params, shape)
            case "dot_general":
                return self._product(given, params["dimension_numbers"], shape)
            case "conv_general_dilated" if self._only_first_varies(given):
                return self._convolution(first, given[1], params, shape)
        raise ConfigError(f"it uses JAX's `{kind}` in a way that has no form in Unity's ONNX")

    @staticmethod
    def _only_first_varies(given: list[Any]) -> bool:
        return not any(isinstance(each, Value) for each in given[1:])

    def _aligned(self, given: list[Any], shape: tuple[int, ...]) -> list[str]:
        """JAX broadcasts only scalars and axes of 1, and a scalar has the batch's axis here."""
        return [
            self._graph.weight(each)
            if not isinstance(each, Value)
            else self._graph.reshape(each.name, *[1] * len(shape))
            if len(each.shape) < len(shape)
            else each.name
            for each in given
        ]

    def _transposed(self, x: str, order: Sequence[int]) -> str:
        if list(order) == sorted(order):
            return x
        return self._op("Transpose", x, perm=[0, *(axis + 1 for axis in order)])

    def _rearranged(self, kind: str, given: list[Any], params: Any, shape: tuple[int, ...]) -> str:
        """Any fixed choice of elements: JAX shows which, when given their numbers."""
        (x, *rest), primitive = given, getattr(jax.lax, f"{kind}_p")
        size = math.prod(x.shape)
        numbers = np.arange(size, dtype=np.float32).reshape(x.shape)
        picked = np.asarray(primitive.bind(numbers, *rest, **params), np.int64).ravel()
        flat = self._graph.reshape(x.name, size)
        chosen = self._op("Gather", flat, self._graph.indices(picked), axis=1)
        return self._graph.reshape(chosen, *shape)

    def _product(self, given: list[Any], dimensions: Any, shape: tuple[int, ...]) -> str:
        """Both sides become [stack, rows, columns]."""
        sides = []
        for i, (side, summed, stacked) in enumerate(zip(given, *dimensions, strict=True)):
            free = [axis for axis in range(len(side.shape)) if axis not in (*summed, *stacked)]
            groups = [stacked, summed, free] if i else [stacked, free, summed]
            order = [axis for group in groups for axis in group]
            sizes = [math.prod(side.shape[axis] for axis in group) for group in groups]
            if isinstance(side, Value):
                sides.append(self._graph.reshape(self._transposed(side.name, order), *sizes))
            else:
                sides.append(self._graph.weight(np.transpose(side, order).reshape(sizes)))
        return self._graph.reshape(self._op("MatMul", *sides), *shape)

    def _convolution(self, x: Value, kernel: Any, params: Any, shape: tuple[int, ...]) -> str:
        """One dimension is run as two, the first of size 1, which every engine of Unity has."""
        inputs, weights, outputs = params["dimension_numbers"]
        if len(inputs) > 4 or set(params["lhs_dilation"]) != {1}:
            raise ConfigError("only plain convolutions in one or two dimensions can be")
        ones, kernel = [1] * (4 - len(inputs)), np.transpose(kernel, weights)
        kernel = kernel.reshape(*kernel.shape[:2], *ones, *kernel.shape[2:])
        _, channels, *sides = (x.shape[axis] for axis in inputs)
        before, after = zip(*[(0, 0)] * len(ones), *params["padding"], strict=True)
        y = self._op(
            "Conv",
            self._graph.reshape(self._transposed(x.name, inputs), channels, *ones, *sides),
            self._graph.weight(kernel),
            dilations=[*ones, *params["rhs_dilation"]],
            group=params["feature_group_count"],
            kernel_shape=kernel.shape[2:],
            pads=[int(pad) for pad in before + after],
            strides=[*ones, *params["window_strides"]],
        )
        y = self._graph.reshape(y, *(shape[axis] for axis in outputs))
        return self._transposed(y, np.argsort(outputs).tolist())
