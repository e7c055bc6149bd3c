"""From all of an agent's sensors to one row of numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import NetworkSettings
from tiltyard.core.specs import ObservationSpec
from tiltyard.nets.attention import EntityEncoder
from tiltyard.nets.graph import Graph
from tiltyard.nets.layers import layer_norm, layer_norm_onnx
from tiltyard.nets.normalizer import Scalings
from tiltyard.nets.own import OwnEncoder, own_encoders
from tiltyard.nets.vision import ImageEncoder, as_floats, fitting, image_encoder

_ENTITY_WIDTH, _NORMED_WIDTH = 128, 64


class Encoded(NamedTuple):
    """The observations of n agents, encoded."""

    features: Array  # [n, width]
    goals: tuple[Array, ...]  # the parts of them that come from goal signals


def feature_widths(
    sensors: Sequence[ObservationSpec], settings: NetworkSettings, normed: bool
) -> dict[int | None, int]:
    """The parts of `Encoded.features` in order, by sensor, if none has an encoder of the user's.

    The key None is that of all entities together.
    """
    units, entity_width = _encoded_widths(settings, normed)
    ranks = {i: len(sensor.shape) for i, sensor in enumerate(sensors) if sensor.size}
    widths: dict[int | None, int] = {
        i: units if rank == 3 else sensors[i].size for i, rank in ranks.items() if rank != 2
    }
    return widths | ({None: entity_width} if 2 in ranks.values() else {})


def _encoded_widths(settings: NetworkSettings, normed: bool) -> tuple[int, int]:
    """Of an image, and of the entities."""
    return (_NORMED_WIDTH, _NORMED_WIDTH) if normed else (settings.hidden_units, _ENTITY_WIDTH)


class Encoder(eqx.Module):
    """Vectors and encoded images in the sensors' order, then what attention makes of entities.

    The `normed` kind, for `auto`, is narrower, adds keypoints to an image's features and gives them
    the size of the others. It takes a smaller encoder for an image that is too small.
    """

    images: dict[int, ImageEncoder]  # by sensor
    entities: EntityEncoder | None
    own: dict[int, OwnEncoder]  # the user's, in place of whatever those sensors would have
    # Sensors by index. Games do send some of size 0, which are in none of these.
    plain: tuple[int, ...] = eqx.field(static=True)
    goals: tuple[int, ...] = eqx.field(static=True)
    buffers: tuple[int, ...] = eqx.field(static=True)
    width: int = eqx.field(static=True)
    goal_width: int = eqx.field(static=True)
    normed: bool = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        sensors: Sequence[ObservationSpec],
        settings: NetworkSettings,
        normed: bool = False,
    ) -> None:
        self.normed, kind = normed, settings.vis_encode_type
        units, entity_width = _encoded_widths(settings, normed)
        used = {i: sensor for i, sensor in enumerate(sensors) if sensor.size}
        self.own = own_encoders(rng, used, settings.encoders)
        ours = {i: sensor for i, sensor in used.items() if i not in self.own}
        self.buffers = tuple(i for i, sensor in ours.items() if len(sensor.shape) == 2)
        self.plain = tuple(i for i in used if i not in self.buffers)
        self.goals = tuple(i for i in self.plain if used[i].goal)
        self.images = {
            i: image_encoder(rng, sensor, fitting(sensor, kind) if normed else kind, units, normed)
            for i, sensor in ours.items()
            if len(sensor.shape) == 3
        }
        sizes = {i: units if i in self.images else used[i].size for i in self.plain}
        sizes |= {i: encoder.width for i, encoder in self.own.items()}
        shapes = [used[i].shape for i in self.buffers]
        others = sum(sizes.values())
        self.entities = EntityEncoder(rng, shapes, others, entity_width) if shapes else None
        self.width = others + entity_width * bool(shapes)
        self.goal_width = sum(sizes[i] for i in self.goals)

    def __call__(self, obs: Sequence[Array], scalings: Scalings) -> Encoded:
        parts = {i: scale(obs[i]) if (scale := scalings[i]) else obs[i] for i in self.plain}
        parts |= {i: encoder(as_floats(obs[i])) for i, encoder in self.images.items()}
        parts |= {i: encoder(as_floats(parts[i])) for i, encoder in self.own.items()}
        parts |= {i: layer_norm(parts[i]) for i in self.images if self.normed}
        features = [*parts.values()]
        if self.entities:
            entities = self.entities.dividing_by(tuple(scalings[i] for i in self.buffers))
            features.append(entities([obs[i] for i in self.buffers], features))
        return Encoded(jnp.concatenate(features, axis=1), tuple(parts[i] for i in self.goals))

    def onnx(self, graph: Graph, obs: Sequence[str], scalings: Scalings) -> tuple[str, list[str]]:
        obs = list(obs)
        for i, own in self.own.items():
            obs[i] = graph.entities(obs[i], *own.shape) if len(own.shape) == 2 else obs[i]
        parts = {i: s.onnx(graph, obs[i]) if (s := scalings[i]) else obs[i] for i in self.plain}
        parts |= {i: encoder.onnx(graph, obs[i]) for i, encoder in self.images.items()}
        parts |= {i: encoder.onnx(graph, parts[i]) for i, encoder in self.own.items()}
        parts |= {i: layer_norm_onnx(graph, parts[i]) for i in self.images if self.normed}
        features = [*parts.values()]
        if self.entities:
            entities = self.entities.dividing_by(tuple(scalings[i] for i in self.buffers))
            features.append(entities.onnx(graph, [obs[i] for i in self.buffers], features))
        return graph.op("Concat", *features, axis=1), [parts[i] for i in self.goals]
