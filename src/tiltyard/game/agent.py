"""The class that a game's agents derive from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from tiltyard.core.steps import Actions
from tiltyard.game.actuators import ActionMask, Actuator
from tiltyard.game.behavior import EVERY_STEP, Behavior, DecisionRequester
from tiltyard.game.lifecycle import Lifecycle
from tiltyard.game.member import Actor
from tiltyard.game.recorder import DemoRecorder
from tiltyard.game.sensors.base import Sensor
from tiltyard.game.sensors.values import VectorSensor

if TYPE_CHECKING:
    from tiltyard.game.group import AgentGroup


class Agent(Actor):
    """Override the methods that you need, then `academy.add(MyAgent(behavior))`.

    It decides on every step unless given another `requester`; with None, on `request_decision`.
    After `max_step` steps of the Academy an episode is interrupted; 0 is never.
    """

    observable: ClassVar[Sequence[str]] = ()
    """Names of attributes or properties that are each observed as a sensor."""

    _member: Lifecycle

    def __init__(
        self,
        behavior: Behavior,
        *,
        sensors: Sequence[Sensor] = (),
        actuators: Sequence[Actuator] = (),
        requester: DecisionRequester | None = EVERY_STEP,
        max_step: int = 0,
        recorder: DemoRecorder | None = None,
    ) -> None:
        super().__init__(requester, max_step)
        self.sensors, self.actuators, self.recorder = list(sensors), list(actuators), recorder
        self._member = Lifecycle(self, behavior)

    # To override

    def on_episode_begin(self) -> None:
        """Put the agent and its surroundings at the start."""

    def collect_observations(self, sensor: VectorSensor) -> None:
        """Add `behavior.observations` numbers, and fill any other vector or buffer sensors."""

    def mask_actions(self, mask: ActionMask) -> None:
        """Forbid discrete actions for the coming decision."""

    def on_action_received(self, actions: Actions) -> None:
        """Act on `actions.continuous` and `actions.discrete`, and give rewards."""

    def heuristic(self, actions: Actions) -> None:
        """Decide without a trainer or model, by writing into `actions`, which are zeros."""
        self._member.warn_of_no_heuristic()

    # To call

    def add_reward(self, reward: float) -> None:
        self._member.add_reward(reward)

    def set_reward(self, reward: float) -> None:
        """Replace all that was added since the agent last observed."""
        self._member.set_reward(reward)

    def end_episode(self) -> None:
        """The task is won or lost. Observes once more, then calls `on_episode_begin`."""
        self._member.finish(interrupted=False)
        self._member.restart()

    def interrupt_episode(self) -> None:
        """The same, for running out of time: the trainer values what would have followed."""
        self._member.finish(interrupted=True)
        self._member.restart()

    # To read

    @property
    def id(self) -> int:
        """Unique within the Academy, and new each time the agent is enabled."""
        return self._member.id

    @property
    def step_count(self) -> int:
        """Steps of the Academy in this episode."""
        return self._member.step_count

    @property
    def completed_episodes(self) -> int:
        return self._member.completed_episodes

    @property
    def cumulative_reward(self) -> float:
        """In this episode, without the group's."""
        return self._member.cumulative_reward

    @property
    def last_return(self) -> float | None:
        """The cumulative reward of the last completed episode."""
        return self._member.last_return

    @property
    def group(self) -> "AgentGroup | None":
        return self._member.group

    @property
    def last_actions(self) -> Actions:
        """Of all actuators; zeros until the episode's first decision."""
        return self._member.actions

    @property
    def last_observations(self) -> dict[str, NDArray[Any]]:
        """By sensor name, in the order of the model's inputs."""
        return self._member.last_observations()
