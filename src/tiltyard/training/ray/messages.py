"""What passes between the trainer and a worker."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Floats, Report, Sampler

if TYPE_CHECKING:  # a worker starts its games before it loads JAX
    from tiltyard.nets.normalizer import Scalings
    from tiltyard.training.acting import Played


class PolicyWeights(NamedTuple):
    """A policy, as plain arrays. The classes of a user's encoder cannot travel."""

    spec: BehaviorSpec
    settings: BehaviorSettings
    leaves: list[Any]
    scalings: "Scalings"


class Role(NamedTuple):
    """How one team is played."""

    object_id: int  # of its `PolicyWeights`
    learns: bool  # or else it is an opponent
    updates: int  # that the behavior has had
    ez_greedy_share: float
    quota: float  # of decisions, which ends a batch


class Version(NamedTuple):
    """Which resets and parameters a request was made under, and its batch was played under."""

    generation: int  # a new one resets the games, and makes earlier batches void
    lesson: int  # counts the changes of parameters


class RolloutRequest(NamedTuple):
    """Asks for one batch. It repeats all state, so a worker that Ray has restarted lacks none."""

    version: Version
    parameters: Mapping[str, Sampler]
    roles: dict[str, Role]  # by key
    messages: bytes  # frames of the user's side channels


class StepRequest(NamedTuple):
    """Answers the reports that a worker holds, and asks for the next ones."""

    version: Version
    parameters: Mapping[str, Sampler]
    actions: Mapping[int, Mapping[str, Actions]]  # by game and key; none for reports that are void
    messages: bytes


class RolloutBatch(NamedTuple):
    """The steps that a worker has played for one request."""

    version: Version
    roles: dict[str, Role]
    played: "list[Played]"
    held: list[Report]  # unanswered, after a `StepRequest` or as a team has no role
    entropies: dict[str, Floats]  # by key
    messages: bytes
    logs: list[tuple[int, str]]  # levels and texts
    quit: bool
