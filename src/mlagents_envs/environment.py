"""A Unity player, or the Editor, stepped by a script."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mlagents_envs import _views
from mlagents_envs._connection import Connected
from mlagents_envs.base_env import (
    ActionTuple,
    BaseEnv,
    BatchedStepResult,
    BehaviorMapping,
    BehaviorSpec,
    DecisionSteps,
    TerminalSteps,
)
from mlagents_envs.exception import (
    UnityActionException,
    UnityCommunicatorStoppedException,
    UnityEnvironmentException,
    UnityObservationException,
    _translated,
)
from mlagents_envs.logging_util import get_logger
from mlagents_envs.side_channel.side_channel import SideChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from tiltyard.core.constants import EDITOR_PORT
from tiltyard.core.errors import GameError, listing
from tiltyard.core.specs import ImageOrder
from tiltyard.core.steps import Actions
from tiltyard.envs.unity.session import Session
from tiltyard.wire import messages, replies, requests

logger = get_logger(__name__)


class UnityEnvironment(Connected, BaseEnv):
    """One game. The constructor starts it, and blocks until it has connected.

    Without a `file_name` it waits for the Editor. `args` is the old name of `additional_args`.
    """

    API_VERSION = replies.PROTOCOL_VERSION
    DEFAULT_EDITOR_PORT = EDITOR_PORT
    BASE_ENVIRONMENT_PORT = 5005

    def __init__(
        self,
        file_name: str | os.PathLike[str] | None = None,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        no_graphics_monitor: bool = False,
        timeout_wait: int = 60,
        additional_args: Sequence[str] | None = None,
        side_channels: Sequence[SideChannel] | None = None,
        log_folder: str | None = None,
        num_areas: int = 1,
        *,
        args: Sequence[str] | None = None,
        docker_training: bool = False,
        image_order: ImageOrder = "auto",
    ) -> None:
        if file_name is None and worker_id:
            raise UnityEnvironmentException("The Editor is one game, so its worker_id must be 0.")
        if docker_training:
            raise UnityEnvironmentException("docker_training is not supported. Use no_graphics.")
        if base_port is None:
            base_port = self.BASE_ENVIRONMENT_PORT if file_name else self.DEFAULT_EDITOR_PORT
        self._worker_id = worker_id
        self._timeout = timeout_wait
        # Scripts read these two under the names that they have in ML-Agents.
        self._side_channel_manager = SideChannelManager(side_channels)
        self._env_specs: dict[str, BehaviorSpec] = {}
        self._steps: dict[str, tuple[DecisionSteps, TerminalSteps]] = {}
        self._actions: dict[str, ActionTuple] = {}
        self._joined: set[str] = set()  # behaviors read by `get_step_result` in this step
        self._started = False
        with _translated(worker_id):
            session = Session(
                os.fspath(file_name) if file_name else None,
                base_port + worker_id,
                "--mlagents-port",
                graphics=not (no_graphics or (no_graphics_monitor and worker_id)),
                log_file=Path(log_folder, f"Player-{worker_id}.log") if log_folder else None,
                arguments=additional_args or args or (),
                show_output=logger.level <= logging.DEBUG,
            )
            with self._handshake(session):
                if file_name is None:
                    logger.info("Listening on port %d. Press Play in the Unity Editor.", base_port)
                self._greet(session, seed, num_areas, image_order)

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        """Empty until the first reset, and growing as behaviors appear."""
        return BehaviorMapping(self._env_specs)

    def reset(self) -> None:
        """Start new episodes, and wait until an agent asks for a decision."""
        self._exchange(replies.reset(self._outgoing_frames()))

    def step(self) -> None:
        """Send the actions, and wait for the next decision. Actions that were not set are zeros."""
        if not self._started:
            return self.reset()
        actions = {}
        for name, (decisions, _) in self._steps.items():
            if n := len(decisions):
                given = self._actions.get(name) or self._env_specs[name].action_spec.empty_action(n)
                actions[name] = Actions(given.continuous, given.discrete)
        return self._exchange(replies.step(actions, self._outgoing_frames()))

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        if behavior_name not in self._steps:
            raise UnityActionException(
                f"There is no behavior '{behavior_name}'. The game has {listing(self._env_specs)}."
            )
        return self._steps[behavior_name]

    def get_step_result(self, agent_group: str) -> BatchedStepResult:
        self._joined.add(agent_group)
        return super().get_step_result(agent_group)

    def set_actions(self, behavior_name: str, action: Any) -> None:
        decisions, terminals = self.get_steps(behavior_name)
        if behavior_name in self._joined and np.ndim(action) and len(action) > len(decisions):
            action = action[len(terminals) :]  # in 0.14 and 0.15 those that are done have rows too
        spec = self._env_specs[behavior_name].action_spec
        self._actions[behavior_name] = spec._validate_action(action, len(decisions), behavior_name)

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: Any) -> None:
        decisions, terminals = self.get_steps(behavior_name)
        spec = self._env_specs[behavior_name].action_spec
        action = action if isinstance(action, ActionTuple) else np.atleast_2d(action)
        action = spec._validate_action(action, 1, behavior_name)
        row = decisions.agent_id_to_index.get(agent_id)
        if row is not None:
            rows = self._actions.setdefault(behavior_name, spec.empty_action(len(decisions)))
            rows.continuous[row] = action.continuous[0]
            rows.discrete[row] = action.discrete[0]
        elif not (behavior_name in self._joined and agent_id in terminals.agent_id_to_index):
            raise IndexError(f"Agent {agent_id} has not asked for a decision in this step.")

    def _greet(self, session: Session, seed: int, num_areas: int, image_order: ImageOrder) -> None:
        request = requests.parse(session.receive(self._timeout))
        greeting = requests.read_greeting(request)
        self.academy_capabilities = request.unity_output.rl_initialization_output.capabilities
        self._decoder = requests.Decoder(greeting, image_order)
        if greeting.release == requests.RELEASE_OF_BOTH_ORDERS:
            order = "chw" if image_order == "chw" else "hwc"
            logger.info("Reading uncompressed images as %s. See `image_order`.", order)
        session.exchange(replies.welcome(seed, num_areas), self._timeout)
        logger.info(
            f"Connected to Unity environment with package version {greeting.package} and "
            f"communication version {greeting.protocol}"
        )

    def _outgoing_frames(self) -> bytes:
        return bytes(self._side_channel_manager.generate_side_channel_messages())

    def _exchange(self, reply: bytes) -> None:
        with _translated(self._worker_id):
            request = requests.parse(self._open_session().exchange(reply, self._timeout))
        if request.header.status != messages.OK:
            raise UnityCommunicatorStoppedException("The game has quit.")
        self._started = True
        self._actions.clear()
        self._joined.clear()
        try:
            report = self._decoder.decode(request)
        except GameError as error:
            raise UnityObservationException(str(error)) from error
        for name, spec in report.specs.items():
            if name not in self._env_specs:
                entries = request.unity_output.rl_output.agent_infos
                record = next(each for each in entries if each.key == name).value.value[0]
                self._env_specs[name] = _views.behavior_spec(spec, record)
                logger.info("Connected new brain: %s", name)
            self._steps[name] = _views.steps(name, self._env_specs[name], report)
        if report.messages:
            self._side_channel_manager.process_side_channel_message(report.messages)
