"""A checkpoint's tensors, rearranged for changed observations and actions.

The networks then compute what they did before: a new input has weights of zero, and a new choice is
seldom taken. An input that has gone counts as zero, which with `normalize` is its mean.
"""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tiltyard.checkpoints.migrations import Tensors
from tiltyard.checkpoints.transfer.matching import NEW, Match, leading, match_choices
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Ints
from tiltyard.nets.encoder import feature_widths

Array = NDArray[np.floating]
_UNLIKELY = -4.0  # the logit of a new choice, beside the others
_WORSE = 0.3  # by how much `auto`'s critic first values it less, in deviations of the return
_OPTIMIZER = re.compile(r"^(adam|cloning)\.(mu|nu)\.")
_BY_SENSOR = re.compile(r"(^normalizers|\.encoder\.images|\.encoder\.own)\.([0-9]+)\.")
_ENTITY_EMBEDDING = re.compile(r"(\.entities\.embeddings)\.([0-9]+)\.")
_READS_FEATURES = re.compile(
    r"(body\.stack|before_lstm|twins\.[01]\.stack)\.layers\.0\.weight$|\.(seeing|acting)\.weight$"
)
_BY_CHOICE = re.compile(r"(twins\.[01]\.head|critic\.novelty)\.(weight|bias)$")
_BRANCH = re.compile(r"(head\.branches)\.([0-9]+)\.(weight|bias)$")


class Rearranger:
    """Knows from the name of a tensor which of its axes follow the observations or the actions."""

    def __init__(
        self,
        old: BehaviorSpec,
        new: BehaviorSpec,
        matches: Mapping[int, Match],
        settings: BehaviorSettings,
    ) -> None:
        self._old, self._new, self._matches, self._settings = old, new, matches, settings
        self._choices = match_choices(old.actions, new.actions)
        self._continuous = leading(old.actions.continuous, new.actions.continuous)

    def rearranged(self, stored: Tensors, wanted: Tensors) -> Tensors:
        """`wanted` has untrained tensors, for reward signals and for what has no earlier form.

        A tensor of the actor that still does not fit is kept, for `Checkpoint.fill` to refuse.
        """
        result = {}
        for name, untrained in wanted.items():
            earlier = stored.get(self._earlier_name(name, stored))
            if name.startswith("signals.") or earlier is None:
                result[name] = self._added(name, untrained)
                continue
            moved = self._moved(name, earlier, untrained, stored)
            is_actor = name.startswith("networks.actor.")
            result[name] = moved if is_actor or moved.shape == untrained.shape else untrained
        return result

    def _earlier_name(self, name: str, stored: Tensors) -> str:
        if found := _BY_SENSOR.search(name):
            match = self._matches.get(int(found[2]))
            name = name.replace(found[0], f"{found[1]}.{match.earlier if match else NEW}.")
        if found := _ENTITY_EMBEDDING.search(name):
            match = self._matches.get(_buffers(self._new)[int(found[2])])
            index = _buffers(self._old).index(match.earlier) if match else NEW
            name = name.replace(found[0], f"{found[1]}.{index}.")
        return name if name in stored else name.replace(".twins.1.", ".twins.0.")

    def _added(self, name: str, untrained: Array) -> Array:
        """A new branch takes its first choice, and a new continuous action is near 0."""
        if _OPTIMIZER.match(name) or not name.startswith("networks.actor.head."):
            return untrained
        if name.endswith(".weight"):
            return np.zeros_like(untrained)
        is_branch = bool(_BRANCH.search(name))
        is_later_choice = is_branch & (np.arange(len(untrained)) > 0)
        return np.where(is_later_choice, _UNLIKELY, untrained)

    def _moved(self, name: str, earlier: Array, untrained: Array, stored: Tensors) -> Array:
        is_weight = not _OPTIMIZER.match(name)  # and not one of Adam's averages, which mirror them
        if name.startswith("normalizers."):
            return self._statistics(name, earlier, stored)
        if (rows := self._rows(name, len(earlier) if earlier.ndim else 0)) is not None:
            return _taken(earlier, rows, axis=0)
        if ".head.continuous." in name:
            return _taken(earlier, self._continuous, axis=-1)
        if _BRANCH.search(name):
            others = earlier.mean(-1, keepdims=True)
            unlikely = _UNLIKELY * (is_weight and name.endswith(".bias"))
            choices = leading(earlier.shape[-1], untrained.shape[-1])
            return _taken(earlier, choices, axis=-1, new=others + unlikely)
        if _BY_CHOICE.search(name):
            is_bias = is_weight and name.endswith(".head.bias")
            return self._values(earlier, _WORSE * is_bias)
        if ".critic.outcome." in name:
            by_sign = earlier.reshape(*earlier.shape[:-1], 2, -1)
            return _taken(by_sign, self._choices, axis=-1).reshape(*earlier.shape[:-1], -1)
        return earlier

    def _rows(self, name: str, count: int) -> Ints | None:
        """Of a layer that reads observations or actions: the earlier index of each input."""
        old, settings = self._old.actions, self._settings
        if name.endswith("predictor.gate.weight"):
            return self._choices
        if name.endswith("predictor.layer.weight"):
            return _joined(_same(count - old.choices), (self._choices, old.choices))
        if name.endswith("hyper.stack.layers.0.weight"):
            return _joined(self._features(goals=True))
        if name.endswith("entities.own.weight"):
            return _joined(self._features(entities=False))
        if not _READS_FEATURES.search(name):
            return None
        parts = [self._features()]
        if settings.traits.normed_network and "before_lstm" not in name:
            parts.append(_same(settings.network_settings.memory_size // 2))
        if re.search(r"\.(twins|q1|q2|acting)\.", name):
            parts.append((self._continuous, old.continuous))
        if ".acting." in name:
            parts.append((self._choices, old.choices))
        return _joined(*parts) if sum(width for _, width in parts) == count else None

    def _features(self, goals: bool = False, entities: bool = True) -> tuple[Ints, int]:
        """The earlier index of each output of the encoder, and their earlier number."""

        def widths(spec: BehaviorSpec) -> dict[int | None, int]:
            network, normed = self._settings.network_settings, self._settings.traits.normed_network
            result = feature_widths(spec.observations, network, normed)
            if goals or not entities:
                result.pop(None, None)
            is_goal = {index: sensor.goal for index, sensor in enumerate(spec.observations)}
            return {i: width for i, width in result.items() if not goals or is_goal[i or 0]}

        before = widths(self._old)
        starts = dict(zip(before, np.cumsum([0, *before.values()]), strict=False))
        rows = [np.zeros(0, int)]
        for index, width in widths(self._new).items():
            earlier, values = self._source(index)
            values = np.arange(width) if values is None else values
            is_kept = (values != NEW) & (earlier in starts)
            rows.append(np.where(is_kept, values + starts.get(earlier, 0), NEW))
        return np.concatenate(rows), sum(before.values())

    def _source(self, index: int | None) -> tuple[int | None, Ints | None]:
        """The earlier key of a part of `feature_widths`, and those of a vector's values."""
        if index is None:
            return None if self._matches.keys() & _buffers(self._new) else NEW, None
        return self._matches.get(index) or (NEW, None)

    def _statistics(self, name: str, earlier: Array, stored: Tensors) -> Array:
        """A sensor has one count of steps, so its new values begin with a variance of 1."""
        index, values = self._matches[int(name.split(".")[1])]
        if values is None or not earlier.ndim:
            return earlier
        steps = stored[f"normalizers.{index}.steps"]
        return _taken(earlier, values, axis=0, new=steps * name.endswith(".squares"))

    def _values(self, earlier: Array, handicap: float) -> Array:
        """Of `auto`: for each signal a base value, and then an advantage for each choice.

        New choices are worth `handicap` less than the mean of their branch.
        """
        old, new = self._old.actions, self._new.actions
        by_signal = earlier.reshape(*earlier.shape[:-1], -1, 1 + old.choices)
        parts = [by_signal[..., :1]]
        for branch, size in enumerate(new.branches):
            start, end = old.spans[branch] if branch < len(old.branches) else (0, 0)
            own = by_signal[..., 1 + start : 1 + end]
            mean = own.sum(-1, keepdims=True) / max(end - start, 1)
            lowered = handicap * (np.arange(size) >= max(end - start, 1))
            parts.append(_taken(own, leading(end - start, size), axis=-1, new=mean) - lowered)
            parts[0] = parts[0] - lowered.mean()  # the advantages count from their mean
        return np.concatenate(parts, axis=-1, dtype=earlier.dtype).reshape(*earlier.shape[:-1], -1)


def _taken(array: Array, indices: Ints, axis: int, new: Array | float = 0.0) -> Array:
    """NEW is the last index, so it takes what is appended here."""
    shape = list(array.shape)
    shape[axis] = 1
    padded = np.concatenate([array, np.broadcast_to(new, shape).astype(array.dtype)], axis)
    return padded.take(indices, axis)


def _same(width: int) -> tuple[Ints, int]:
    return np.arange(width), width


def _joined(*parts: tuple[Ints, int]) -> Ints:
    """Each part has its earlier indices and its earlier width."""
    starts = np.cumsum([0, *(width for _, width in parts)])
    pairs = zip(parts, starts, strict=False)
    return np.concatenate([np.where(rows == NEW, NEW, rows + start) for (rows, _), start in pairs])


def _buffers(spec: BehaviorSpec) -> list[int]:
    return [
        i for i, sensor in enumerate(spec.observations) if sensor.size and len(sensor.shape) == 2
    ]
