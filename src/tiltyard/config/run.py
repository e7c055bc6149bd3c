"""The settings of a whole run."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from tiltyard.config import section
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.parameters import ParameterSettings, SamplerSettings
from tiltyard.config.section import INT32_MAX, Count, Int32, NonNegative, Positive, Section, Whole
from tiltyard.config.sweep import SweepSettings
from tiltyard.config.trainers import TRAINERS
from tiltyard.core.errors import ConfigError, listing, nearest
from tiltyard.core.names import run_folder
from tiltyard.core.specs import ImageOrder

_RAY_PORT = 6379

Limit = Annotated[Whole, Field(ge=-1)]  # -1 is no limit


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) *(s|m|min|h|d)?", value.strip().lower())
    if not match:
        raise ValueError(f"'{value}' is not a time such as 90s, 30m, 8h or 2d")
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[(match[2] or "s")[0]]


Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]


class EnvSettings(Section):
    """`env_settings`: which game to run, and how. flags.py describes each key."""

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
    wait_for_play: bool = section.ours(False)
    image_order: ImageOrder = section.ours("auto")
    ray_address: str | None = section.ours(None)
    ray_cpus: Annotated[float, Field(ge=0, le=4096)] | None = section.ours(None)

    @field_validator("ray_address")
    @classmethod
    def _names_a_cluster(cls, given: str | None) -> str | None:
        if given is None:
            return None
        address = given.strip()
        if address.lower() in ("local", "auto"):
            return address.lower()
        match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?", address)
        if not match or int(match[2] or 0) > 65535:
            raise ValueError(f"'{given}' is not `local`, `auto` or the HOST:PORT of Ray's head")
        return f"{match[1]}:{match[2] or _RAY_PORT}"


class EngineSettings(Section):
    """`engine_settings`: what is sent to the Unity engine. flags.py describes each key."""

    width: Int32 = 84
    height: Int32 = 84
    quality_level: Int32 = 5
    time_scale: NonNegative = 20.0
    target_frame_rate: Int32 = -1
    capture_frame_rate: Int32 = 60
    no_graphics: bool = False
    no_graphics_monitor: bool = False


class CheckpointSettings(Section):
    """`checkpoint_settings`: the run's folder and its start. flags.py describes each key."""

    run_id: str = "ppo"
    initialize_from: str | None = None
    load_model: bool = False
    resume: bool = False
    force: bool = False
    train_model: bool = False
    inference: bool = False
    results_dir: str = "results"
    checkpoint_seconds: NonNegative = section.ours(300.0)
    stop_after: Duration | None = section.ours(None)

    @property
    def write_path(self) -> str:
        """The run's folder, under the name that statistics plug-ins use."""
        return str(run_folder(Path(self.results_dir).expanduser(), self.run_id))


class TorchSettings(Section):
    """`torch_settings`: the device to learn on. The section keeps its name from ML-Agents."""

    lenient = True
    device: str | None = None


class EvaluationSettings(Section):
    """`evaluation`: how the model is scored during training."""

    every: Count = 0
    """The number of steps between two evaluations. With 0, it is chosen from the run's length."""
    episodes: Positive = 30
    """The number of episodes that each behavior plays in one evaluation."""
    deterministic: bool = False
    """Whether agents always take the most likely action."""
    max_episode_steps: Positive = 10_000
    """After this number of decisions, an episode is counted with the return that it has so far."""
    env_path: str | None = None
    """The game to evaluate on, written as for `--env`. The default is the game that is trained."""
    env_args: tuple[str, ...] | None = None
    """The arguments for the player. The default is the arguments that training uses."""
    num_envs: Annotated[Positive, Field(le=4096)] = 1
    """The number of copies of the game that evaluation runs."""
    environment_parameters: dict[str, SamplerSettings] = Field(default_factory=dict)
    """Numbers or samplers for evaluation. Other parameters get the value of their last lesson."""


class RunOptions(Section):
    """A whole configuration: the top level of the YAML file."""

    default_settings: BehaviorSettings | None = None
    """The settings of all behaviors. A listed behavior can replace each of them."""
    behaviors: dict[str, BehaviorSettings] = Field(default_factory=dict)
    """The settings of each behavior, listed under its Behavior Name."""
    env_settings: EnvSettings = EnvSettings()
    """This section says which game to run, and how many copies of it."""
    engine_settings: EngineSettings = EngineSettings()
    """The settings of the Unity engine, such as the window size and the speed."""
    environment_parameters: dict[str, ParameterSettings] | None = None
    """The parameters that are sent to the game. Each is a number, a sampler or a curriculum."""
    checkpoint_settings: CheckpointSettings = CheckpointSettings()
    """This section names the folder of the run, and says how the run starts and ends."""
    torch_settings: TorchSettings = TorchSettings()
    """This section chooses the device for learning."""
    debug: bool = False
    """Whether to show tracebacks, more messages and the player's output."""
    evaluation: EvaluationSettings | None = section.ours(None)
    """With this section, the model is scored during training, in a separate game."""
    sweep: SweepSettings | None = section.ours(None)
    """The settings of `tiltyard sweep`. Other commands ignore them."""

    @field_validator("behaviors", mode="before")
    @classmethod
    def _over_the_defaults(cls, behaviors: Any, info: ValidationInfo) -> Any:
        if not isinstance(behaviors, Mapping):
            return behaviors
        defaults = info.data.get("default_settings")
        return {name: _inherit(defaults, own or {}) for name, own in behaviors.items()}

    @model_validator(mode="after")
    def _parameters_are_usable(self) -> Self:
        for name in self.final_parameters:
            if not name.isascii():
                raise ValueError(f"Unity reads only ASCII names of parameters. Rename '{name}'")
        for name, parameter in (self.environment_parameters or {}).items():
            for lesson in parameter.curriculum[:-1]:
                criteria = lesson.completion_criteria
                if criteria is None:
                    continue
                if not self._covers(criteria.behavior):
                    raise ValueError(
                        f"lesson '{lesson.name}' of '{name}' waits for the behavior "
                        f"'{criteria.behavior}', but `behaviors` has {listing(self.behaviors)}"
                    )
                if criteria.measure == "elo" and not self.settings_for(criteria.behavior).self_play:
                    raise ValueError(
                        f"lesson '{lesson.name}' of '{name}' waits for an ELO rating, but "
                        f"'{criteria.behavior}' has no `self_play`"
                    )
        return self

    def seeded(self) -> Self:
        """These options, with a random seed if none was given."""
        if self.env_settings.seed != -1:
            return self
        drawn = self.env_settings.model_copy(update={"seed": secrets.randbelow(10000)})
        return self.model_copy(update={"env_settings": drawn})

    @property
    def final_parameters(self) -> dict[str, SamplerSettings]:
        """The environment parameters for evaluation: each last lesson, or its own value."""
        last = {k: p.curriculum[-1].value for k, p in (self.environment_parameters or {}).items()}
        return last | (self.evaluation.environment_parameters if self.evaluation else {})

    @property
    def configured(self) -> list[BehaviorSettings]:
        """The settings of each listed behavior, and `default_settings` if there are any."""
        return [*self.behaviors.values(), *filter(None, [self.default_settings])]

    def settings_for(self, behavior: str) -> BehaviorSettings:
        """The settings of a behavior, or a `ConfigError` if the configuration leaves it out."""
        if not self._covers(behavior):
            match = nearest(behavior, self.behaviors)
            fix = f"Rename '{match}' to '{behavior}'" if match else "Add it under `behaviors`"
            raise ConfigError(
                f"The game has the behavior '{behavior}', but the configuration has only "
                f"{listing(self.behaviors)}. {fix}, or add `default_settings`."
            )
        settings = self.behaviors.get(behavior) or self.default_settings or BehaviorSettings()
        if settings.ends_by_itself and (settings.self_play or self._needs_an_end(behavior)):
            return settings.model_copy(update={"max_steps": settings.planned_steps})
        return settings

    def _needs_an_end(self, behavior: str) -> bool:
        """A lesson may wait for a share of `max_steps`, and inference does not improve."""
        parameters = (self.environment_parameters or {}).values()
        criteria = [lesson.completion_criteria for p in parameters for lesson in p.curriculum[:-1]]
        return self.checkpoint_settings.inference or any(
            each and each.measure == "progress" and each.behavior == behavior for each in criteria
        )

    def _covers(self, behavior: str) -> bool:
        return behavior in self.behaviors or bool(self.default_settings) or not self.behaviors


def _inherit(defaults: BehaviorSettings | None, own: Any) -> Any:
    """Merge one behavior over `default_settings`. As in ML-Agents, their unset keys count too."""
    if defaults is None or not isinstance(own, Mapping):
        return own
    base = defaults.model_dump()
    traits = TRAINERS.get(str(own.get("trainer_type")), defaults.traits)
    if traits is not defaults.traits and traits.self_tuning:  # which takes no other's tuning
        base = defaults.model_dump(exclude={"hyperparameters"}, exclude_unset=True)
    elif traits is not defaults.traits:
        base = defaults.traits.without_own_defaults(base)
        shared = set(traits.hyperparameters.model_fields)
        base["hyperparameters"] = defaults.hyperparameters.model_dump(
            include=shared, exclude_unset=True
        )
    return section.merge(base, own)
