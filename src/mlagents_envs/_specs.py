"""The specs and the actions of ML-Agents' API. `base_env` exports them."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mlagents_envs.exception import UnityActionException


class DimensionProperty(IntFlag):
    """What a network may assume about one dimension of an observation."""

    UNSPECIFIED = 0
    NONE = 1
    TRANSLATIONAL_EQUIVARIANCE = 2
    VARIABLE_SIZE = 4


class ObservationType(Enum):
    """Whether an observation is an ordinary one or a goal."""

    DEFAULT = 0
    GOAL_SIGNAL = 1


class ActionType(Enum):
    """The one kind of action that a behavior had, up to 0.18."""

    DISCRETE = 0
    CONTINUOUS = 1


class ObservationSpec(NamedTuple):
    """One sensor."""

    shape: tuple[int, ...]
    dimension_property: tuple[DimensionProperty, ...]
    observation_type: ObservationType
    name: str

    @property
    def channels_last(self) -> bool:
        """Whether it is an image of the shape (height, width, channels)."""
        if len(self.shape) == 3 and sorted(self.dimension_property) == [1, 2, 2]:
            return self.dimension_property[2] == DimensionProperty.NONE
        return len(self.shape) == 3 and self.shape[2] < self.shape[0]


class ActionTuple:
    """Arrays with a row for each agent. A kind that is not given has no columns."""

    discrete_dtype = np.int32

    def __init__(
        self, continuous: ArrayLike | None = None, discrete: ArrayLike | None = None
    ) -> None:
        self.continuous: Any = None  # float32 [n, continuous_size]
        self.discrete: Any = None  # int32 [n, branches]
        if continuous is not None:
            self.add_continuous(continuous)
        if discrete is not None:
            self.add_discrete(discrete)

    def add_continuous(self, continuous: ArrayLike) -> None:
        self.continuous = np.asarray(continuous, np.float32)
        if self.discrete is None:
            self.discrete = np.zeros((len(self.continuous), 0), np.int32)

    def add_discrete(self, discrete: ArrayLike) -> None:
        self.discrete = np.asarray(discrete, np.int32)
        if self.continuous is None:
            self.continuous = np.zeros((len(self.discrete), 0), np.float32)


class ActionSpec(NamedTuple):
    """The number of continuous actions, and the number of choices in each discrete branch."""

    continuous_size: int
    discrete_branches: tuple[int, ...]

    def __str__(self) -> str:
        return f"Continuous: {self.continuous_size}, Discrete: {self.discrete_branches}"

    @property
    def discrete_size(self) -> int:
        return len(self.discrete_branches)

    def is_discrete(self) -> bool:
        return self.discrete_size > 0 and self.continuous_size == 0

    def is_continuous(self) -> bool:
        return self.discrete_size == 0 and self.continuous_size > 0

    def empty_action(self, n_agents: int) -> ActionTuple:
        continuous = np.zeros((n_agents, self.continuous_size))
        return ActionTuple(continuous, np.zeros((n_agents, self.discrete_size)))

    def random_action(self, n_agents: int) -> ActionTuple:
        """Draw from NumPy's global generator, which `np.random.seed` seeds. Masks are ignored."""
        continuous = np.random.uniform(-1, 1, (n_agents, self.continuous_size))
        columns = [
            np.random.randint(0, size, n_agents, np.int32) for size in self.discrete_branches
        ]
        return ActionTuple(continuous, np.column_stack(columns) if columns else None)

    def _validate_action(
        self, actions: ActionTuple | ArrayLike, n_agents: int, name: str
    ) -> ActionTuple:
        """Check the shapes. The plain array of releases up to 0.22 becomes an `ActionTuple`."""
        if not isinstance(actions, ActionTuple):
            if self.continuous_size and self.discrete_size:
                raise UnityActionException(
                    f"'{name}' has both kinds of action: use an ActionTuple."
                )
            actions = ActionTuple(discrete=actions) if self.discrete_size else ActionTuple(actions)
        for kind, size in [("continuous", self.continuous_size), ("discrete", self.discrete_size)]:
            shape = np.shape(getattr(actions, kind))
            if shape != (n_agents, size):
                raise UnityActionException(
                    f"The {kind} actions of '{name}' need the shape {(n_agents, size)}, with a row "
                    f"for each agent that asks for a decision, but have {shape}."
                )
        return actions

    @staticmethod
    def create_continuous(continuous_size: int) -> "ActionSpec":
        return ActionSpec(continuous_size, ())

    @staticmethod
    def create_discrete(discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(0, discrete_branches)

    @staticmethod
    def create_hybrid(continuous_size: int, discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(continuous_size, discrete_branches)


class _Fields(NamedTuple):
    """The fields of `BehaviorSpec`. A `NamedTuple` itself may not define `__new__`."""

    observation_specs: list[ObservationSpec]
    action_spec: ActionSpec


class BehaviorSpec(_Fields):
    """The sensors and the actions of a behavior.

    Given the three fields that it had up to 0.18, it makes an `AgentGroupSpec`.
    """

    __slots__ = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> "BehaviorSpec":
        if len(args) + len(kwargs) == 3:
            return tuple.__new__(AgentGroupSpec, _from_old_fields(*args, **kwargs))
        return super().__new__(cls, *args, **kwargs)

    # The members below are those of releases up to 0.18, when a behavior had one kind of action.

    @property
    def observation_shapes(self) -> list[tuple[int, ...]]:
        return [sensor.shape for sensor in self.observation_specs]

    @property
    def action_type(self) -> ActionType:
        return ActionType.DISCRETE if self.is_action_discrete() else ActionType.CONTINUOUS

    @property
    def action_shape(self) -> int | tuple[int, ...]:
        return self.discrete_action_branches or self.action_size

    @property
    def action_size(self) -> int:
        return self.action_spec.continuous_size + self.action_spec.discrete_size

    @property
    def discrete_action_branches(self) -> tuple[int, ...] | None:
        return self.action_spec.discrete_branches or None

    def is_action_discrete(self) -> bool:
        return self.action_spec.is_discrete()

    def is_action_continuous(self) -> bool:
        return self.action_spec.is_continuous()

    def create_empty_action(self, n_agents: int) -> NDArray[Any]:
        return self._plain(self.action_spec.empty_action(n_agents))

    def create_random_action(self, n_agents: int) -> NDArray[Any]:
        return self._plain(self.action_spec.random_action(n_agents))

    def _plain(self, actions: ActionTuple) -> NDArray[Any]:
        return np.asarray(actions.discrete if self.is_action_discrete() else actions.continuous)


class AgentGroupSpec(BehaviorSpec):
    """A spec made as up to 0.18. Its environment has channels-last images and plain actions."""

    __slots__ = ()


def _from_old_fields(
    observation_shapes: Sequence[Sequence[int]], action_type: ActionType, action_shape: Any
) -> _Fields:
    sensors = []
    for i, shape in enumerate(observation_shapes):
        properties = map(DimensionProperty, (2, 2, 1) if len(shape) == 3 else [0] * len(shape))
        sensors.append(
            ObservationSpec(tuple(shape), tuple(properties), ObservationType.DEFAULT, f"obs_{i}")
        )
    sizes = tuple(np.ravel(action_shape).tolist())
    discrete = ActionType(action_type) is ActionType.DISCRETE
    return _Fields(sensors, ActionSpec(0, sizes) if discrete else ActionSpec(sizes[0], ()))


class BehaviorMapping(Mapping[str, BehaviorSpec]):
    """A read-only view of an environment's specs, which grows as behaviors appear."""

    def __init__(self, specs: dict[str, BehaviorSpec]) -> None:
        self._specs = specs

    def __len__(self) -> int:
        return len(self._specs)

    def __getitem__(self, behavior: str) -> BehaviorSpec:
        return self._specs[behavior]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)
