"""A build of API-2 or API-4, stepped by a script."""

import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlagents_envs._connection import Connected
from mlagents_envs.exception import _translated
from tiltyard.core.errors import listing
from tiltyard.core.games import GameQuit
from tiltyard.envs.legacy import Codec, old_codec
from tiltyard.envs.unity.session import Session
from tiltyard.wire.legacy import api2
from tiltyard.wire.legacy.brains import BrainActions
from unityagents.brain import BrainInfo, BrainParameters, _info
from unityagents.curriculum import Curriculum
from unityagents.exception import UnityActionException, UnityEnvironmentException

_TIMEOUT_S = 30.0


class UnityEnvironment(Connected):
    """One game of either protocol. Without a `file_name` it waits for the Editor."""

    def __init__(
        self,
        file_name: str | os.PathLike[str] | None = None,
        worker_id: int = 0,
        base_port: int = 5005,
        curriculum: str | None = None,
        seed: int = 0,
        docker_training: bool = False,
        no_graphics: bool = False,
    ) -> None:
        if docker_training:
            raise UnityEnvironmentException("docker_training is not supported. Use no_graphics.")
        self._worker_id = worker_id
        self.port = base_port + worker_id
        with _translated(worker_id):
            name = os.fspath(file_name) if file_name else None
            session = Session(name, self.port, "--port", graphics=not no_graphics)
            with self._handshake(session):
                self._codec = _greet(session, seed)
                academy = self._codec.academy
                self.curriculum = self._curriculum = Curriculum(curriculum, academy.parameters)
        self.academy_name = academy.name
        self.logfile_path = academy.log_path
        self.brains = {name: BrainParameters(name, brain) for name, brain in academy.brains.items()}
        self.brain_names = list(academy.brains)
        self.external_brain_names = [name for name, b in academy.brains.items() if b.external]
        self.number_brains = len(self.brain_names)
        self.number_external_brains = len(self.external_brain_names)
        self.global_done: bool | None = None
        self._resetParameters = dict(academy.parameters)  # as scripts read it
        self._is_api2 = academy.version == api2.VERSION
        self._counts: dict[str, int] = {}

    def __str__(self) -> str:
        lines = [f"Academy {self.academy_name}, with the reset parameters {self._resetParameters}"]
        return "\n".join([*lines, *map(str, self.brains.values())])

    def reset(
        self,
        train_mode: bool = True,
        config: Mapping[str, float] | None = None,
        lesson: Any = None,
        *,
        progress: float | None = None,
    ) -> dict[str, BrainInfo]:
        """Start new episodes with the reset parameters in `config`, or else in the curriculum.

        For API-2 the third argument is `progress`.
        """
        if config is None and (progress is not None or self._is_api2):
            config = self.curriculum.get_lesson(lesson if progress is None else progress)
        elif config is None:
            config = self.curriculum.get_config(lesson)
        for key, value in config.items():
            if key not in self._resetParameters:
                known = listing(self._resetParameters)
                raise UnityEnvironmentException(
                    f"The game has no reset parameter '{key}', only {known}."
                )
            if not isinstance(value, Real):
                raise UnityEnvironmentException(f"The reset parameter '{key}' must be a number.")
        values = {key: float(value) for key, value in config.items()}
        self._resetParameters |= values
        return self._exchange(self._codec.reset(bool(train_mode), values))

    def step(
        self,
        vector_action: Any = None,
        memory: Any = None,
        text_action: Any = None,
        *,
        action: Any = None,
        value: Any = None,
    ) -> dict[str, BrainInfo]:
        """Send the actions, and return each brain's next step.

        Each argument is a dict by brain, or just the values if there is one external brain. What
        is left out is sent as zeros. For API-2 the third argument is `value`.
        """
        self._open_session()
        if self.global_done is not False:
            raise UnityActionException("Call reset first, and again whenever global_done is set.")
        if self._is_api2:
            value = text_action if value is None else value
            text_action = None
        actions = self._by_brain(action if vector_action is None else vector_action)
        memories = self._by_brain(memory)
        values = self._by_brain(value)
        texts = self._by_brain(text_action)
        by_brain = {}
        for name in self.external_brain_names:
            brain = self._codec.academy.brains[name]
            n = self._counts.get(name, 0)
            memory = _flat(memories.get(name))
            memory_size = brain.memory_size if self._is_api2 else memory.size // (n or 1)
            text = texts.get(name) or ""
            by_brain[name] = BrainActions(
                actions=_rows(name, "action", actions.get(name), n, brain.action_columns),
                memories=_rows(name, "memory", memory, n, memory_size),
                values=_rows(name, "value", values.get(name), n, 1).ravel().tolist(),
                texts=[text] * n if isinstance(text, str) else text,
            )
            if len(by_brain[name].texts) != n:
                raise UnityActionException(f"'{name}' needs {n} text actions, one for each agent.")
        return self._exchange(self._codec.step(by_brain))

    def _by_brain(self, given: Any) -> Mapping[str, Any]:
        external = self.external_brain_names
        if isinstance(given, Mapping):
            if unknown := [name for name in given if name not in external]:
                raise UnityActionException(
                    f"{listing(unknown)} is not among the external brains: {listing(external)}."
                )
            return given
        if given is not None and len(external) != 1:
            raise UnityActionException(
                f"Give a dict by brain, as the external ones are {listing(external)}."
            )
        return {} if given is None else {external[0]: given}

    def _exchange(self, reply: bytes) -> dict[str, BrainInfo]:
        try:
            with _translated(self._worker_id):  # API-4 waits for ever, as in a paused Editor
                timeout = _TIMEOUT_S if self._is_api2 else math.inf
                request = self._open_session().exchange(reply, timeout)
                self.global_done, states = self._codec.read(request)
        except GameQuit:
            raise KeyboardInterrupt from None  # which the scripts of that time save on
        self._counts = {name: len(state.agents) for name, state in states.items()}
        return {name: _info(self._codec.academy.brains[name], s) for name, s in states.items()}


def _greet(session: Session, seed: int) -> Codec:
    codec = old_codec(session.receive(_TIMEOUT_S))
    if not codec:
        raise UnityEnvironmentException(
            "The game speaks neither API-2 nor API-4. For ML-Agents 1.0 and later, use "
            "mlagents_envs.environment.UnityEnvironment."
        )
    if welcome := codec.welcome(seed):
        session.exchange(welcome, _TIMEOUT_S)
    return codec


def _flat(given: Any) -> NDArray[np.float64]:
    """Scripts pass numbers, lists, arrays, and lists of arrays."""
    return np.asarray(() if given is None else given, float).ravel()


def _rows(brain: str, kind: str, given: Any, n: int, width: int) -> NDArray[np.float64]:
    """Return `given` as [n, width], or zeros if it is empty."""
    values = _flat(given)
    if not values.size:
        return np.zeros((n, width))
    if values.size != n * width:
        raise UnityActionException(
            f"'{brain}' needs {n * width} numbers as its {kind}, {width} for each of {n} agents, "
            f"but was given {values.size}."
        )
    return values.reshape(n, width)
