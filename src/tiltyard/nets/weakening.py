"""A weaker form of a policy, with the same layers: it chooses more at random."""

import math
from typing import Any

import equinox as eqx
import jax
import onnx

from tiltyard.core.specs import BehaviorSpec
from tiltyard.nets.export import export
from tiltyard.nets.layers import Linear
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

# Around a mean of 0, these deviations spread an action about evenly from -1 to 1.
_SQUASHED_STD, _CLIPPED_STD = 0.85, 1.9


def weakened(actor: Actor, scalings: Scalings, spec: BehaviorSpec, skill: float) -> bytes:
    """An ONNX model, from random at a `skill` of 0 to the actor itself at 1."""
    head = jax.tree.map(lambda weights: skill * weights, actor.head)
    if head.continuous:
        rest = (1 - skill) * math.log(_SQUASHED_STD if head.squashed else _CLIPPED_STD)
        head = eqx.tree_at(_log_std, head, replace_fn=lambda log_std: log_std + rest)
    weak = eqx.tree_at(lambda each: each.head, actor, head)
    return _always_sampling(export(weak, scalings, spec))


def _log_std(head: Any) -> Any:
    log_std = head.continuous.log_std
    return log_std.bias if isinstance(log_std, Linear) else log_std


def _always_sampling(data: bytes) -> bytes:
    """The likeliest action is still the best one, so the deterministic outputs must sample too."""
    model = onnx.load_from_string(data)
    makers = {node.output[0]: node for node in model.graph.node}
    for name in ("continuous_actions", "discrete_actions"):
        if name in makers:
            twin = makers[f"deterministic_{name}"]
            twin.ClearField("input")
            twin.input.extend(makers[name].input)
    used = {output.name for output in model.graph.output}
    for node in reversed(list(model.graph.node)):
        if used.isdisjoint(node.output):
            model.graph.node.remove(node)
        else:
            used.update(node.input)
    result: bytes = model.SerializeToString()
    return result
