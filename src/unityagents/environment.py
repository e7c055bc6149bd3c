"""A build of API-2 or API-4, stepped by a script."""

import atexit
import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlagents_envs.exception import _translated
from tiltyard.core.errors import listing
from tiltyard.core.games import GameQuit
from tiltyard.envs.unity.protocols import old_codec
from tiltyard.envs.unity.session import Session
from tiltyard.wire.legacy import api2
from tiltyard.wire.legacy.brains import Codec, Orders
from unityagents.brain import BrainInfo, BrainParameters, _info
from unityagents.curriculum import Curriculum
from unityagents.exception import UnityActionException, UnityEnvironmentException

_TIMEOUT_S = 30.0


class UnityEnvironment:
    """It speaks whichever protocol the game does. Without a `file_name` it waits for the Editor."""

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
        self._worker_id, self.port = worker_id, base_port + worker_id
        with _translated(worker_id):
            name = os.fspath(file_name) if file_name else None
            self._session: Session | None = Session(
                name, self.port, "--port", graphics=not no_graphics
            )
            atexit.register(self._close)
            try:
                self._codec = _shake_hands(self._session, seed)
                academy = self._codec.academy
                self.curriculum = self._curriculum = Curriculum(curriculum, academy.parameters)
            except BaseException:
                self._close()
                raise
        self.academy_name, self.logfile_path = academy.name, academy.log_path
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
        """Without `config` the curriculum gives it. For API-2 the third argument is `progress`."""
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
        """Each is a dict by brain, or with one external brain just its values. Missing are zeros.

        For API-2 the third argument is `value`.
        """
        self._open()
        if self.global_done is not False:
            raise UnityActionException("Call reset first, and again whenever global_done is set.")
        if self._is_api2:
            value, text_action = text_action if value is None else value, None
        actions, memories, values, texts = map(
            self._by_brain,
            (action if vector_action is None else vector_action, memory, value, text_action),
        )
        orders = {}
        for name in self.external_brain_names:
            brain, n = self._codec.academy.brains[name], self._counts.get(name, 0)
            memory_size = (
                brain.memory_size if self._is_api2 else _flat(memories.get(name)).size // (n or 1)
            )
            text = texts.get(name) or ""
            orders[name] = Orders(
                _rows(name, "action", actions.get(name), n, brain.action_columns),
                _rows(name, "memory", memories.get(name), n, memory_size),
                _rows(name, "value", values.get(name), n, 1).ravel().tolist(),
                [text] * n if isinstance(text, str) else text,
            )
            if len(orders[name].texts) != n:
                raise UnityActionException(f"'{name}' needs {n} text actions, one for each agent.")
        return self._exchange(self._codec.step(orders))

    def close(self) -> None:
        self._open()
        self._close()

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
                request = self._open().exchange(reply, _TIMEOUT_S if self._is_api2 else math.inf)
                self.global_done, states = self._codec.read(request)
        except GameQuit:
            raise KeyboardInterrupt from None  # which the scripts of that time save on
        self._counts = {name: len(state.agents) for name, state in states.items()}
        return {name: _info(self._codec.academy.brains[name], s) for name, s in states.items()}

    def _open(self) -> Session:
        if self._session is None:
            raise UnityEnvironmentException("This environment has been closed.")
        return self._session

    def _close(self) -> None:
        session, self._session = self._session, None
        atexit.unregister(self._close)
        if session:
            session.close()


def _shake_hands(session: Session, seed: int) -> Codec:
    if not (codec := old_codec(session.receive(_TIMEOUT_S))):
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
    if not (values := _flat(given)).size:
        return np.zeros((n, width))
    if values.size != n * width:
        raise UnityActionException(
            f"'{brain}' needs {n * width} numbers as its {kind}, {width} for each of {n} agents, "
            f"but was given {values.size}."
        )
    return values.reshape(n, width)
