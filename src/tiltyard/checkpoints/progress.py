"""What a checkpoint keeps beside its tensors. The file has these names, or their aliases."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from tiltyard.checkpoints.run_state import RunState
from tiltyard.learn.self_play import SelfPlayState
from tiltyard.metrics.learning_curve import CurveState
from tiltyard.metrics.reward_profile import RewardProfile

StoredEpisodes = list[tuple[int, int, float, float, int]]  # see `EpisodeReturns.snapshot`


@dataclass(frozen=True)
class RngState:
    """The state of a PCG64 generator."""

    state: Annotated[int, Field(ge=0, lt=2**128)]
    inc: Annotated[int, Field(ge=0, lt=2**128)]
    has_uint32: bool
    uinteger: Annotated[int, Field(ge=0, lt=2**32)]

    @classmethod
    def of(cls, rng: np.random.Generator) -> Self:
        now = rng.bit_generator.state
        return cls(**now["state"], has_uint32=bool(now["has_uint32"]), uinteger=now["uinteger"])

    def restore(self, rng: np.random.Generator) -> None:
        rng.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": self.state, "inc": self.inc},
            "has_uint32": int(self.has_uint32),
            "uinteger": self.uinteger,
        }


@dataclass(frozen=True)
class RngStates:
    """One for each of a learner's `Generators`. A checkpoint that lacks one is damaged."""

    acting: RngState
    opponents: Annotated[RngState, Field(alias="drawing")]
    sampling: RngState
    updating: RngState


@dataclass(frozen=True)
class Progress:
    """What a resumed run needs besides weights, in order to go on as if it had not stopped."""

    run: Annotated[RunState, Field(alias="shared")]
    rng_states: Annotated[RngStates, Field(alias="chance")]
    update_clock: Annotated[list[float], Field(alias="paid")]
    self_play: SelfPlayState | None
    interim: list[int]  # the steps of its checkpoints that were saved by the clock
    episodes: StoredEpisodes = field(default_factory=list)
    curve: CurveState | None = None
    rewards: RewardProfile | None = None

    def as_stored(self) -> Any:
        return TypeAdapter(Progress).dump_python(self, by_alias=True)
