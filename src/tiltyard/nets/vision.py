"""The five image encoders."""

from typing import Any, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import ObservationSpec
from tiltyard.nets.graph import Graph
from tiltyard.nets.keypoints import Keypoints
from tiltyard.nets.layers import Linear, parameter, swish_onnx

SMALLEST_SIDE = {"nature_cnn": 36, "simple": 20, "resnet": 15, "match3": 5, "fully_connected": 1}
_CONVOLUTIONS = {  # channels, kernel and stride of each
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}
_RESNET_CHANNELS = (16, 32, 32)
LEAK, _DENSE_GAIN = 0.01, 1.41


class ImageEncoder(Protocol):
    """From [n, C, H, W] floats to [n, width]. JAX works channels-last inside, which is faster."""

    def __call__(self, x: Array) -> Array: ...

    def onnx(self, graph: Graph, x: str) -> str: ...


def image_encoder(
    rng: np.random.Generator, sensor: ObservationSpec, kind: str, width: int, keypoints: bool
) -> ImageEncoder:
    _, height, breadth = sensor.shape
    if (smaller := fitting(sensor, kind)) != kind:
        raise ConfigError(
            f"the image '{sensor.name}' is {breadth}x{height}, and `vis_encode_type: {kind}` needs "
            f"at least {SMALLEST_SIDE[kind]} on each side. Use `{smaller}`, or a larger image"
        )
    if kind == "resnet":
        return ResNet(rng, sensor, width)
    return ConvNet(rng, sensor, kind, width, keypoints)


def fitting(sensor: ObservationSpec, kind: str) -> str:
    """That kind of encoder, or if the image is too small for it the largest that fits."""
    side = min(sensor.shape[1:])
    return next(name for name in (kind, *SMALLEST_SIDE) if side >= SMALLEST_SIDE[name])


def as_floats(x: Any) -> Any:
    return x / np.float32(255) if x.dtype == np.uint8 else x


class Conv(eqx.Module):
    """A square convolution, channels last."""

    weight: Array  # [outputs, inputs, kernel, kernel]
    bias: Array
    stride: int = eqx.field(static=True)
    pad: int = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        stride: int = 1,
        pad: int = 1,
    ) -> None:
        bound = (inputs * kernel**2) ** -0.5
        self.weight = parameter(rng.uniform(-bound, bound, (outputs, inputs, kernel, kernel)))
        self.bias = parameter(rng.uniform(-bound, bound, outputs))
        self.stride, self.pad = stride, pad

    def __call__(self, x: Array) -> Array:
        # A stride divides its kernel, so it can be had by folding blocks of pixels into channels.
        # On the CPU the gradient of that is faster.
        weight = _folded(self.weight.transpose(0, 2, 3, 1), self.stride)
        pads, layout = [(self.pad, self.pad)] * 2, ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(
            _folded(x, self.stride),
            weight.transpose(1, 2, 3, 0),
            (1, 1),
            pads,
            dimension_numbers=layout,
        )
        return y + self.bias

    def onnx(self, graph: Graph, x: str) -> str:
        return graph.op(
            "Conv",
            x,
            graph.weight(self.weight),
            graph.weight(self.bias),
            dilations=[1, 1],
            group=1,
            kernel_shape=self.weight.shape[2:],
            pads=[self.pad] * 4,
            strides=[self.stride] * 2,
        )


class ConvNet(eqx.Module):
    """The convolutions of one `vis_encode_type`, then a dense layer."""

    convolutions: tuple[Conv, ...]
    dense: Linear
    keypoints: Keypoints | None  # of the first convolution, added to the result

    def __init__(
        self,
        rng: np.random.Generator,
        sensor: ObservationSpec,
        kind: str,
        width: int,
        keypoints: bool,
    ) -> None:
        (channels, *sides), layers = sensor.shape, []
        self.keypoints = None
        for outputs, kernel, stride in _CONVOLUTIONS[kind]:
            layers.append(Conv(rng, channels, outputs, kernel, stride, pad=0))
            channels, sides = outputs, [(side - kernel) // stride + 1 for side in sides]
            if keypoints and len(layers) == 1:
                self.keypoints = Keypoints(rng, channels, tuple(sides), width)
        self.convolutions = tuple(layers)
        self.dense = Linear.he(rng, channels * sides[0] * sides[1], width, _DENSE_GAIN)

    def __call__(self, x: Array) -> Array:
        x, maps = x.transpose(0, 2, 3, 1), []
        for convolution in self.convolutions:
            maps.append(convolution(x))
            x = jax.nn.leaky_relu(maps[-1], LEAK)
        x = jax.nn.leaky_relu(self.dense(_flat(x)), LEAK)
        return x + self.keypoints(maps[0]) if self.keypoints else x

    def onnx(self, graph: Graph, x: str) -> str:
        maps = []
        for convolution in self.convolutions:
            maps.append(convolution.onnx(graph, x))
            x = graph.op("LeakyRelu", maps[-1], alpha=LEAK)
        x = self.dense.onnx(graph, graph.reshape(x, len(self.dense.weight)))
        x = graph.op("LeakyRelu", x, alpha=LEAK)
        return graph.op("Add", x, self.keypoints.onnx(graph, maps[0])) if self.keypoints else x


class Stage(eqx.Module):
    """A third of a `ResNet`: a convolution, pooling to half the size, and two residual blocks."""

    entry: Conv
    blocks: tuple[tuple[Conv, Conv], ...]

    def __init__(self, rng: np.random.Generator, inputs: int, size: int) -> None:
        self.entry = Conv(rng, inputs, size)
        self.blocks = tuple((Conv(rng, size, size), Conv(rng, size, size)) for _ in range(2))

    def __call__(self, x: Array) -> Array:
        x = self.entry(x)
        # As slices, because `reduce_window` has a slow gradient and GAIL needs the second one.
        x = jnp.maximum(jnp.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])
        x = jnp.maximum(jnp.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2])
        for first, second in self.blocks:
            x = x + second(jax.nn.swish(first(jax.nn.swish(x))))
        return x

    def onnx(self, graph: Graph, x: str) -> str:
        x = self.entry.onnx(graph, x)
        x = graph.op("MaxPool", x, kernel_shape=[3, 3], pads=[0] * 4, strides=[2, 2])
        for first, second in self.blocks:
            inner = swish_onnx(graph, first.onnx(graph, swish_onnx(graph, x)))
            x = graph.op("Add", x, second.onnx(graph, inner))
        return x


class ResNet(eqx.Module):
    """Three stages, then a dense layer, as in IMPALA."""

    stages: tuple[Stage, ...]
    dense: Linear

    def __init__(self, rng: np.random.Generator, sensor: ObservationSpec, width: int) -> None:
        (channels, *sides), stages = sensor.shape, []
        for outputs in _RESNET_CHANNELS:
            stages.append(Stage(rng, channels, outputs))
            channels, sides = outputs, [(side - 3) // 2 + 1 for side in sides]
        self.stages = tuple(stages)
        self.dense = Linear.he(rng, channels * sides[0] * sides[1], width, _DENSE_GAIN)

    def __call__(self, x: Array) -> Array:
        x = x.transpose(0, 2, 3, 1)
        for stage in self.stages:
            x = stage(x)
        return jax.nn.relu(self.dense(_flat(jax.nn.swish(x))))

    def onnx(self, graph: Graph, x: str) -> str:
        for stage in self.stages:
            x = stage.onnx(graph, x)
        x = graph.reshape(swish_onnx(graph, x), len(self.dense.weight))
        return graph.op("Relu", self.dense.onnx(graph, x))


def _folded(x: Array, side: int) -> Array:
    """From [n, H, W, C] to [n, H // side, W // side, C * side * side]."""
    n, height, width = len(x), x.shape[1] // side, x.shape[2] // side
    blocks = x[:, : height * side, : width * side].reshape(n, height, side, width, side, -1)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(n, height, width, -1)


def _flat(x: Array) -> Array:
    """In the order C, H, W, as the exported model has it."""
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)
