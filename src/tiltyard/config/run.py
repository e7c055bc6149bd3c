"""The settings of a whole run."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationInfo, field_validator, model_validator

from tiltyard.config.behavior import TRAINERS, BehaviorSettings
from tiltyard.config.parameters import ParameterSettings
from tiltyard.config.section import (
    INT32_MAX,
    Count,
    Int32,
    NonNegative,
    Positive,
    Section,
    Whole,
    merge,
)
from tiltyard.core.errors import ConfigError, listing, nearest
from tiltyard.core.names import run_folder

Limit = Annotated[Whole, Field(ge=-1)]  # -1 is no limit


def _ours(default: Any) -> Any:
    """A key that ML-Agents does not know, and so is written out only if it is set."""
    return Field(default=default, exclude_if=lambda value: value == default)


class EnvSettings(Section):
    env_path: str | None = None
    env_args: tuple[str, ...] | None = None
    base_port: Annotated[Positive, Field(le=65535)] = 5005
    num_envs: Annotated[Positive, Field(le=4096)] = 1
    num_areas: Annotated[Positive, Field(le=INT32_MAX)] = 1
    timeout_wait: Positive = 60
    seed: Int32 = -1
    max_lifetime_restarts: Limit = 10
    restarts_rate_limit_n: Limit = 1
    restarts_rate_limit_period_s: Count = 60
    wait_for_play: bool = _ours(False)


class EngineSettings(Section):
    width: Int32 = 84
    height: Int32 = 84
    quality_level: Int32 = 5
    time_scale: NonNegative = 20.0
    target_frame_rate: Int32 = -1
    capture_frame_rate: Int32 = 60
    no_graphics: bool = False
    no_graphics_monitor: bool = False


class CheckpointSettings(Section):
    run_id: str = "ppo"
    initialize_from: str | None = None
    load_model: bool = False
    resume: bool = False
    force: bool = False
    train_model: bool = False
    inference: bool = False
    results_dir: str = "results"
    checkpoint_seconds: NonNegative = _ours(300.0)

    @property
    def write_path(self) -> str:
        """The run's folder, under the name that statistics plug-ins use."""
        return str(run_folder(Path(self.results_dir).expanduser(), self.run_id))


class TorchSettings(Section):
    lenient = True
    device: str | None = None


class RunOptions(Section):
    default_settings: BehaviorSettings | None = None
    behaviors: dict[str, BehaviorSettings] = Field(default_factory=dict)
    env_settings: EnvSettings = EnvSettings()
    engine_settings: EngineSettings = EngineSettings()
    environment_parameters: dict[str, ParameterSettings] | None = None
    checkpoint_settings: CheckpointSettings = CheckpointSettings()
    torch_settings: TorchSettings = TorchSettings()
    debug: bool = False

    @field_validator("behaviors", mode="before")
    @classmethod
    def _over_the_defaults(cls, behaviors: Any, info: ValidationInfo) -> Any:
        if not isinstance(behaviors, Mapping):
            return behaviors
        defaults = info.data.get("default_settings")
        return {name: _inherit(defaults, own or {}) for name, own in behaviors.items()}

    @model_validator(mode="after")
    def _parameters_are_usable(self) -> Self:
        for name, parameter in (self.environment_parameters or {}).items():
            if not name.isascii():
                raise ValueError(f"Unity reads only ASCII names of parameters. Rename '{name}'")
            for lesson in parameter.curriculum[:-1]:
                criteria = lesson.completion_criteria
                if criteria and not self._covers(criteria.behavior):
                    raise ValueError(
                        f"lesson '{lesson.name}' of '{name}' waits for the behavior "
                        f"'{criteria.behavior}', but `behaviors` has {listing(self.behaviors)}"
                    )
                rated = criteria and self.settings_for(criteria.behavior).self_play
                if criteria and criteria.measure == "elo" and not rated:
                    raise ValueError(
                        f"lesson '{lesson.name}' of '{name}' waits for an ELO rating, but "
                        f"'{criteria.behavior}' has no `self_play`"
                    )
        return self

    def seeded(self) -> Self:
        """With a seed drawn, if none was given."""
        if self.env_settings.seed != -1:
            return self
        drawn = self.env_settings.model_copy(update={"seed": secrets.randbelow(10000)})
        return self.model_copy(update={"env_settings": drawn})

    @property
    def configured(self) -> list[BehaviorSettings]:
        return [*self.behaviors.values(), *filter(None, [self.default_settings])]

    def settings_for(self, behavior: str) -> BehaviorSettings:
        if not self._covers(behavior):
            match = nearest(behavior, self.behaviors)
            fix = f"Rename '{match}' to '{behavior}'" if match else "Add it under `behaviors`"
            raise ConfigError(
                f"The game has the behavior '{behavior}', but the configuration has only "
                f"{listing(self.behaviors)}. {fix}, or add `default_settings`."
            )
        return self.behaviors.get(behavior) or self.default_settings or BehaviorSettings()

    def _covers(self, behavior: str) -> bool:
        return behavior in self.behaviors or bool(self.default_settings) or not self.behaviors


def _inherit(defaults: BaseModel | None, own: Any) -> Any:
    """As in ML-Agents the defaults count in full, including what they leave unsaid."""
    if not isinstance(defaults, BehaviorSettings) or not isinstance(own, Mapping):
        return own
    base = defaults.model_dump()
    trainer = str(own.get("trainer_type"))
    if trainer == "auto" != defaults.trainer_type:  # which has its own, and takes no other's tuning
        base = defaults.model_dump(exclude={"hyperparameters"}, exclude_unset=True)
    elif trainer in TRAINERS and trainer != defaults.trainer_type:
        shared = set(TRAINERS[trainer].model_fields)
        base["hyperparameters"] = defaults.hyperparameters.model_dump(
            include=shared, exclude_unset=True
        )
    return merge(base, own)
