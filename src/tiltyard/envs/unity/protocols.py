"""The three protocols that games speak, as the trainer needs them."""

import logging
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from tiltyard.core import limits
from tiltyard.core.errors import GameError, listing
from tiltyard.core.games import GameQuit
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ImageOrder, ObservationSpec
from tiltyard.core.steps import Actions, Observations, Report, Steps
from tiltyard.game.services import Parameters
from tiltyard.wire import channels, messages, replies, requests
from tiltyard.wire.framing import frames
from tiltyard.wire.legacy import api2, api4
from tiltyard.wire.legacy.brains import Brain, BrainState, Codec, Orders

log = logging.getLogger(__name__)


class ProtocolAdapter(Protocol):
    """One connection to a game, from its greeting on. `frames` are side-channel messages."""

    def announce(self) -> None: ...

    def welcome(self, seed: int, num_areas: int) -> bytes | None:
        """The answer to the greeting, if the game wants one before its first reset."""

    def reset(self, frames: bytes) -> bytes: ...

    def step(self, actions: Mapping[str, Actions], frames: bytes) -> bytes: ...

    def read(self, request: bytes) -> Report | None:
        """None for the greeting of another game. Raises GameQuit for a goodbye."""


def of_greeting(request: bytes, image_order: ImageOrder = "auto") -> ProtocolAdapter:
    codec = old_codec(request)
    return Brains(codec) if codec else Modern(request, image_order)


def old_codec(greeting: bytes) -> Codec | None:
    if greeting.startswith(api2.OPENING):
        return api2.Api2(greeting)
    init = requests.parse(greeting).unity_output.rl_initialization_output
    return api4.Api4(greeting) if init.communication_version == api4.VERSION else None


class Modern:
    """Protocol 1.x."""

    def __init__(self, request: bytes, image_order: ImageOrder) -> None:
        if (message := requests.parse(request)).header.status != messages.OK:
            raise GameQuit
        self._greeting = requests.read_greeting(message)
        self._decoder = requests.Decoder(self._greeting, image_order)
        self._image_order = image_order

    def announce(self) -> None:
        protocol, package = self._greeting
        log.info(
            "Connected to Unity environment with package version %s and communication version %s",
            *(package, protocol),
        )
        if self._greeting.release and self._greeting.release < (2,):
            log.warning(_CANNOT_LOAD, f"Package {package}")
        if self._greeting.release == requests.RELEASE_OF_BOTH_ORDERS:
            log.info(_TAKING_CHW if self._image_order == "chw" else _TAKING_HWC)
        elif self._image_order != "auto":
            log.warning("--image-order is for package 4.0.0, and has no effect with %s.", package)

    def welcome(self, seed: int, num_areas: int) -> bytes:
        return replies.welcome(seed, num_areas)

    def reset(self, frames: bytes) -> bytes:
        return replies.reset(frames)

    def step(self, actions: Mapping[str, Actions], frames: bytes) -> bytes:
        return replies.step(actions, frames)

    def read(self, request: bytes) -> Report | None:
        if requests.is_greeting(message := requests.parse(request)):
            return None
        if message.header.status != messages.OK:
            raise GameQuit
        return self._decoder.decode(message)


class Brains:
    """API-2 and API-4. They have no side channels, and take parameters only with a reset."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._parameters = codec, Parameters()
        self._brains = {name: b for name, b in codec.academy.brains.items() if b.external}
        if not self._brains:
            raise GameError("The game has no brain of the type External, so none can be trained.")
        self._specs = {name: _spec(brain) for name, brain in self._brains.items()}
        for name, spec in self._specs.items():
            limits.check_spec(name, spec)
        self._seen: dict[tuple[str, int], Observations] = {}  # by agent: what it last decided on
        self._over = self._fresh = False

    def announce(self) -> None:
        academy = self._codec.academy
        log.info("Connected to '%s', which speaks %s.", academy.name, academy.version)
        log.warning(_CANNOT_LOAD, f"A build of {academy.version}")

    def welcome(self, seed: int, num_areas: int) -> bytes | None:
        return self._codec.welcome(seed)

    def reset(self, frames: bytes) -> bytes:
        self._take_parameters(frames)
        self._over, self._fresh, self._seen = False, True, {}
        known = self._codec.academy.parameters
        return self._codec.reset(True, {k: self._parameters.get(k, v) for k, v in known.items()})

    def step(self, actions: Mapping[str, Actions], frames: bytes) -> bytes:
        if self._take_parameters(frames) or self._over:
            return self.reset(b"")
        orders = {}
        for name, brain in self._brains.items():
            rows = np.hstack(actions[name]) if name in actions else np.zeros((0, 1))
            orders[name] = Orders.only(rows, brain)
        return self._codec.step(orders)

    def read(self, request: bytes) -> Report:
        self._over, states = self._codec.read(request)
        report = Report(self._specs, after_reset=self._fresh)
        for name, state in states.items():
            if name in self._brains and state.agents:
                self._add(report, name, state)
        self._fresh = False
        return report

    def _add(self, report: Report, name: str, state: BrainState) -> None:
        """A record that is done ends one episode, and is also the first of the next."""
        spec, n = self._specs[name], len(state.agents)
        with np.errstate(over="ignore"):  # the trainer names what has become infinite
            obs = _observations(name, self._brains[name], spec, state)
            reward = np.array(state.rewards, np.float32)
        steps = Steps.plain(spec, np.array(state.agents), obs, reward, np.zeros(n, bool))
        if not self._over:
            report.decisions[name] = steps
        keys = [(name, agent) for agent in state.agents]
        ended = [i for i in range(n) if (state.done[i] or self._over) and keys[i] in self._seen]
        if ended:  # the final observation is lost, and the one before it is the nearest
            last = tuple(map(np.array, zip(*(self._seen[keys[i]] for i in ended), strict=True)))
            cut = np.array(state.max_reached) | ~np.array(state.done)
            report.terminals[name] = Steps.plain(
                spec, steps.agent[ended], last, reward[ended], cut[ended]
            )
        self._seen.update(zip(keys, zip(*obs, strict=True), strict=True))

    def _take_parameters(self, data: bytes) -> bool:
        given = [channels.read_parameter(p) for to, p in frames(data) if to == channels.PARAMETERS]
        for name, sampler in given:
            if name not in (known := self._codec.academy.parameters):
                raise GameError(
                    f"The game has no reset parameter '{name}'. It has {listing(known)}."
                )
            self._parameters._put(name, sampler)
        return bool(given)


def _spec(brain: Brain) -> BehaviorSpec:
    cameras = [
        ObservationSpec((1 if c.grey else 3, c.height, c.width), f"camera {i}", as_bytes=True)
        for i, c in enumerate(brain.cameras)
    ]
    vector = ObservationSpec((brain.state_size * max(brain.stacked, 1),), "vector")
    size = brain.action_size
    actions = ActionSpec(branches=(size,)) if brain.discrete_action else ActionSpec(size)
    return BehaviorSpec((*cameras, *[vector] * bool(vector.size or not cameras)), actions)


def _observations(name: str, brain: Brain, spec: BehaviorSpec, state: BrainState) -> Observations:
    obs = [
        (rgb.mean(3, keepdims=True).round().astype(np.uint8) if camera.grey else rgb).transpose(
            0, 3, 1, 2
        )
        for rgb, camera in zip(state.images, brain.cameras, strict=True)
    ]
    if len(spec.observations) > len(obs):
        vectors, size = state.vectors, spec.observations[-1].size
        if brain.discrete_state:
            vectors = (vectors[:, :, None] == np.arange(brain.state_size)).reshape(len(vectors), -1)
        if vectors.shape[1] != size:
            raise GameError(
                f"The agents of '{name}' sent {vectors.shape[1]} values instead of {size}."
            )
        obs.append(vectors.astype(np.float32))
    return tuple(obs)


_TAKING_HWC = (
    "Uncompressed images are read in the order HWC (height, width, channel), as the released "
    "package 4.0.0 writes them. For a clone of its develop branch from 17 September 2025 or later, "
    "give --image-order chw."
)
_TAKING_CHW = (
    "Uncompressed images are read in the order CHW (channel, height, width), as --image-order says."
)
_CANNOT_LOAD = (
    "%s can train, but loading the exported model in Unity needs com.unity.ml-agents 2.0 or later."
)
