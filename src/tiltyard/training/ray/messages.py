"""What passes between the trainer and a worker."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Report, Sampler

if TYPE_CHECKING:  # a worker starts its games before it loads JAX
    from tiltyard.nets.normalizer import Scalings
    from tiltyard.training.acting import Played

Mail = list[tuple[UUID, bytes]]  # on the user's side channels


class PolicyWeights(NamedTuple):
    """A policy, as plain arrays. The classes of a user's encoder cannot travel."""

    spec: BehaviorSpec
    settings: BehaviorSettings
    leaves: list[Any]
    scalings: "Scalings"


class Role(NamedTuple):
    """How one team is played."""

    object_id: int
    learns: bool  # or else it is an opponent
    updates: int  # that the behavior has had
    ez_greedy_share: float
    quota: float  # of decisions, which ends a chunk


class Stamp(NamedTuple):
    round: int  # a new one resets the games, and makes earlier chunks void
    lesson: int  # counts the changes of parameters


class Orders(NamedTuple):
    """All of them each time, so that a worker which Ray has restarted lacks nothing."""

    stamp: Stamp
    parameters: Mapping[str, Sampler]
    roles: dict[str, Role]  # by key
    mail: Mail


class RolloutBatch(NamedTuple):
    """The reply to one `Orders`."""

    stamp: Stamp
    roles: dict[str, Role]
    played: "list[Played]"
    held: list[Report]  # unanswered, for they have a team without a role
    entropies: dict[str, Floats]  # by key
    mail: Mail
    notes: list[tuple[int, str]]  # for the log, with their levels
    quit: bool
