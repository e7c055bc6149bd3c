"""Support for builds from before ML-Agents 1.0, which speak the protocols API-2 and API-4.

`envs/unity` calls this module where it reads an input: a connection's first byte, a game's
greeting, and a build's files.
"""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tiltyard.core import limits
from tiltyard.core.errors import GameError, listing
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Observations, Report, Steps
from tiltyard.game.services import Parameters
from tiltyard.wire import channels, http2, requests
from tiltyard.wire.framing import frames
from tiltyard.wire.legacy import api2, api4
from tiltyard.wire.legacy.brains import Brain, BrainActions, BrainState

log = logging.getLogger(__name__)

Transport = http2.Connection | api2.Connection
Codec = api2.Api2 | api4.Api4
CANNOT_LOAD = (
    "%s can train, but loading the exported model in Unity needs com.unity.ml-agents 2.0 or later."
)


def old_transport(first_byte: bytes) -> Transport | None:
    """API-2's own framing, if a connection opens as API-2 does. All later protocols use HTTP/2."""
    return api2.Connection() if first_byte == api2.OPENING else None


def old_codec(greeting: bytes) -> Codec | None:
    """The codec for a game that greets in API-2 or API-4. None for any later protocol."""
    if greeting.startswith(api2.OPENING):
        return api2.Api2(greeting)
    init = requests.parse(greeting).unity_output.rl_initialization_output
    return api4.Api4(greeting) if init.communication_version == api4.VERSION else None


def is_old_build(executable: Path) -> bool | None:
    """Whether it speaks API-2 or API-4. None if it is not laid out as a build, like a script."""
    folders = [
        executable.with_name(f"{executable.stem}_Data"),
        executable.parent.parent / "Resources/Data",
    ]
    data = next(filter(Path.is_dir, folders), None)
    if not data:
        return None
    code = data / "Managed/Assembly-CSharp.dll"
    strings = code.read_bytes() if code.is_file() else b""
    return any(version.encode("utf-16-le") in strings for version in ("API-2", "API-4"))


class PortFlags:
    """Chooses the flags that tell a player its port.

    Old builds read `--port`. A new game may use that flag for something else, so it is given only
    to a build that is known to be old, or to a script that has failed without it.
    """

    def __init__(self, executable: Path | None) -> None:
        self._is_old = executable and is_old_build(executable)
        self._given_old_flag: set[int] = set()  # games
        self.first_output = ""  # of a player that failed without the old flag

    def for_game(self, game: int) -> list[str]:
        """The flags with which to launch this game now."""
        if not self._is_old:
            return ["--mlagents-port"]
        self._given_old_flag.add(game)
        return ["--mlagents-port", "--port"]

    def should_retry(self, game: int, output: str) -> bool:
        """Whether to launch a player again that has exited, with `output`, before connecting."""
        if self._is_old is False or game in self._given_old_flag:
            return False
        self._is_old = True
        self.first_output = output
        return True


class BrainProtocol:
    """The `ProtocolAdapter` for API-2 and API-4.

    They have no side channels, and take parameters only with a reset.
    """

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._parameters = Parameters()
        self._brains = {name: b for name, b in codec.academy.brains.items() if b.external}
        if not self._brains:
            raise GameError("The game has no brain of the type External, so none can be trained.")
        self._specs = {name: _spec(brain) for name, brain in self._brains.items()}
        for name, spec in self._specs.items():
            limits.check_spec(name, spec)
        self._last_obs: dict[tuple[str, int], Observations] = {}  # of each agent's last decision
        self._global_done = False  # the whole scene has ended its episode
        self._after_reset = False

    def announce(self) -> None:
        academy = self._codec.academy
        log.info("Connected to '%s', which speaks %s.", academy.name, academy.version)
        log.warning(CANNOT_LOAD, f"A build of {academy.version}")

    def welcome(self, seed: int, num_areas: int) -> bytes | None:
        return self._codec.welcome(seed)

    def reset(self, frames: bytes) -> bytes:
        self._take_parameters(frames)
        self._global_done = False
        self._after_reset = True
        self._last_obs = {}
        known = self._codec.academy.parameters
        return self._codec.reset(True, {k: self._parameters.get(k, v) for k, v in known.items()})

    def step(self, actions: Mapping[str, Actions], frames: bytes) -> bytes:
        if self._take_parameters(frames) or self._global_done:
            return self.reset(b"")
        by_brain = {}
        for name, brain in self._brains.items():
            rows = np.hstack(actions[name]) if name in actions else np.zeros((0, 1))
            n = len(rows)
            memories = np.zeros((n, brain.memory_size))
            by_brain[name] = BrainActions(rows, memories, values=[0.0] * n, texts=[""] * n)
        return self._codec.step(by_brain)

    def read(self, request: bytes) -> Report:
        self._global_done, states = self._codec.read(request)
        report = Report(self._specs, after_reset=self._after_reset)
        for name, state in states.items():
            if name in self._brains and state.agents:
                self._add(report, name, state)
        self._after_reset = False
        return report

    def _add(self, report: Report, name: str, state: BrainState) -> None:
        """A record that is done ends one episode, and is also the first of the next."""
        spec = self._specs[name]
        n = len(state.agents)
        with np.errstate(over="ignore"):  # the trainer names what has become infinite
            obs = _observations(name, self._brains[name], spec, state)
            reward = np.array(state.rewards, np.float32)
        steps = Steps.plain(spec, np.array(state.agents), obs, reward, np.zeros(n, bool))
        if not self._global_done:
            report.decisions[name] = steps
        keys = [(name, agent) for agent in state.agents]
        done = np.array(state.done) | self._global_done
        ended = [i for i in range(n) if done[i] and keys[i] in self._last_obs]
        if ended:  # the final observation is lost, and the one before it is the nearest
            last = tuple(map(np.array, zip(*(self._last_obs[keys[i]] for i in ended), strict=True)))
            truncated = np.array(state.max_reached) | ~np.array(state.done)
            report.terminals[name] = Steps.plain(
                spec, steps.agent[ended], last, reward[ended], truncated[ended]
            )
        self._last_obs.update(zip(keys, zip(*obs, strict=True), strict=True))

    def _take_parameters(self, data: bytes) -> bool:
        given = [channels.read_parameter(p) for to, p in frames(data) if to == channels.PARAMETERS]
        known = self._codec.academy.parameters
        for name, sampler in given:
            if name not in known:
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
    sensors = [*cameras, vector] if vector.size or not cameras else cameras
    return BehaviorSpec(tuple(sensors), actions)


def _observations(name: str, brain: Brain, spec: BehaviorSpec, state: BrainState) -> Observations:
    obs = []
    for rgb, camera in zip(state.images, brain.cameras, strict=True):
        image = rgb.mean(3, keepdims=True).round().astype(np.uint8) if camera.grey else rgb
        obs.append(image.transpose(0, 3, 1, 2))
    if len(spec.observations) > len(obs):
        vectors = state.vectors
        size = spec.observations[-1].size
        if brain.discrete_state:
            vectors = (vectors[:, :, None] == np.arange(brain.state_size)).reshape(len(vectors), -1)
        if vectors.shape[1] != size:
            raise GameError(
                f"The agents of '{name}' sent {vectors.shape[1]} values instead of {size}."
            )
        obs.append(vectors.astype(np.float32))
    return tuple(obs)
