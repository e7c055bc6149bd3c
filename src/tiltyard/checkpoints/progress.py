"""What a checkpoint keeps beside its tensors. The file has these names, or their aliases."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from tiltyard.learn.self_play import SelfPlayState
from tiltyard.metrics.returns import StoredEpisode
from tiltyard.training.curriculum import CurriculumState


@dataclass(frozen=True)
class RngState:
    """Where a PCG64 generator stands."""

    state: Annotated[int, Field(ge=0, lt=2**128)]
    inc: Annotated[int, Field(ge=0, lt=2**128)]
    has_uint32: bool
    uinteger: Annotated[int, Field(ge=0, lt=2**32)]

    @classmethod
    def of(cls, rng: np.random.Generator) -> Self:
        now = rng.bit_generator.state
        return cls(**now["state"], has_uint32=bool(now["has_uint32"]), uinteger=now["uinteger"])

    def generator(self) -> np.random.Generator:
        bits = np.random.PCG64(0)
        bits.state = {
            "bit_generator": "PCG64",
            "state": {"state": self.state, "inc": self.inc},
            "has_uint32": int(self.has_uint32),
            "uinteger": self.uinteger,
        }
        return np.random.Generator(bits)


@dataclass(frozen=True)
class Shared:
    """What belongs to the whole run. Of all its behaviors' checkpoints, the last saved counts."""

    serial: int  # counts the run's saves
    curriculum: CurriculumState
    teams: list[int]  # in the order of their turns


@dataclass(frozen=True)
class Progress:
    shared: Shared
    rng_states: Annotated[dict[str, RngState], Field(alias="chance")]
    update_clock: Annotated[list[float], Field(alias="paid")]
    self_play: SelfPlayState | None
    interim: list[int]  # the steps of its checkpoints that were saved by the clock
    episodes: list[StoredEpisode] = field(default_factory=list)


def as_stored(progress: Progress) -> Any:
    return TypeAdapter(Progress).dump_python(progress, by_alias=True)
