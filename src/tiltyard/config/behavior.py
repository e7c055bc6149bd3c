"""The settings of one behavior, with the names and defaults of ML-Agents 1.1.0."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tiltyard.config.section import (
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    Section,
    Whole,
    merge,
)

Schedule = Literal["linear", "constant"]
DemoOrder = Literal["auto", "recorder", "aligned"]


class Hyperparameters(Section):
    batch_size: Positive = 1024
    buffer_size: Positive = 10240
    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "linear"


class OnPolicySettings(Hyperparameters):
    beta: NonNegative = 0.005
    epsilon: NonNegative = 0.2
    lambd: Fraction = 0.95
    num_epoch: Positive = 3
    beta_schedule: Schedule = Field(default_factory=lambda s: s.get("learning_rate_schedule"))
    epsilon_schedule: Schedule = Field(default_factory=lambda s: s.get("learning_rate_schedule"))


class PPOSettings(OnPolicySettings):
    shared_critic: bool = False


class SACSettings(Hyperparameters):
    batch_size: Positive = 128
    buffer_size: Positive = 50000
    learning_rate_schedule: Schedule = "constant"
    buffer_init_steps: Count = 0
    tau: Fraction = 0.005
    steps_per_update: Annotated[float, Field(gt=0)] = 1.0
    save_replay_buffer: bool = False
    init_entcoef: NonNegative = 1.0
    reward_signal_steps_per_update: Annotated[float, Field(gt=0)] = Field(
        default_factory=lambda s: s.get("steps_per_update")
    )


class AutoSettings(Hyperparameters):
    """A size or a pace of 0 is chosen to suit the game, in learn/auto/budget.py."""

    batch_size: Count = 0
    buffer_size: Count = 0
    learning_rate: NonNegative = 1e-3
    steps_per_update: NonNegative = 0
    fill_idle_time: bool = False
    buffer_init_steps: Count = 0
    n_steps: Annotated[Count, Field(le=64)] = 0
    tau: Fraction = 0.02
    critic_units: Positive = 128

    @classmethod
    def _advice(cls, key: str) -> str:
        if any(key in other.model_fields for other in TRAINERS.values()):
            return "It is another trainer's. auto needs no `hyperparameters`: remove them all."
        return super()._advice(key)


TRAINERS: dict[str, type[Hyperparameters]] = {
    "ppo": PPOSettings,
    "sac": SACSettings,
    "poca": OnPolicySettings,
    "auto": AutoSettings,
}

AUTO_DEFAULTS = {"network_settings": {"normalize": True}, "threaded": True, "summary_freq": 2000}


class MemorySettings(Section):
    lenient = True
    sequence_length: Positive = 64
    memory_size: Annotated[Positive, Field(multiple_of=2)] = 128


class NetworkSettings(Section):
    lenient = True
    normalize: bool = False
    hidden_units: Positive = 128
    num_layers: Annotated[Count, Field(le=1024)] = 2
    vis_encode_type: Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"] = (
        "simple"
    )
    memory: MemorySettings | None = None
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    deterministic: bool = False

    @property
    def memory_size(self) -> int:
        return self.memory.memory_size if self.memory else 0

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1

    @property
    def output_width(self) -> int:
        return self.memory_size // 2 or self.hidden_units


class RewardSignal(Section):
    gamma: Fraction = 0.99
    strength: Number = 1.0
    network_settings: NetworkSettings = NetworkSettings()


class LearnedSignal(RewardSignal):
    learning_rate: NonNegative = 3e-4
    encoding_size: Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _encoding_size_is_the_old_hidden_units(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("encoding_size"):
            return {"network_settings": {"hidden_units": data["encoding_size"]}, **data}
        return data


class RNDSettings(LearnedSignal):
    learning_rate: NonNegative = 1e-4


class DemoSettings(Section):
    demo_path: str
    # Left out of configuration.yaml unless it is set, as ML-Agents does not know it.
    demo_order: DemoOrder = Field(default="auto", exclude_if=lambda order: order == "auto")


class GAILSettings(DemoSettings, LearnedSignal):
    use_actions: bool = False
    use_vail: bool = False


def _is_off(signal: RewardSignal | None) -> bool:
    return signal is None


class RewardSignals(Section):
    extrinsic: RewardSignal | None = Field(default=None, exclude_if=_is_off)
    curiosity: LearnedSignal | None = Field(default=None, exclude_if=_is_off)
    rnd: RNDSettings | None = Field(default=None, exclude_if=_is_off)
    gail: GAILSettings | None = Field(default=None, exclude_if=_is_off)

    @model_validator(mode="before")
    @classmethod
    def _naming_a_signal_turns_it_on(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {name: signal or {} for name, signal in data.items()} or {"extrinsic": {}}

    @property
    def active(self) -> dict[str, RewardSignal]:
        return {name: signal for name, signal in self if signal is not None}


class CloningSettings(DemoSettings):
    lenient = True
    steps: Count = 0
    strength: NonNegative = 1.0
    samples_per_update: Count = 0
    num_epoch: Positive | None = None
    batch_size: Positive | None = None


class SelfPlaySettings(Section):
    lenient = True
    save_steps: Positive = 20000
    team_change: Positive = Field(default_factory=lambda s: 5 * s.get("save_steps", 0))
    swap_steps: Positive = 2000
    window: Positive = 10
    play_against_latest_model_ratio: Fraction = 0.5
    initial_elo: float = 1200.0


class BehaviorSettings(Section):
    trainer_type: Literal["ppo", "sac", "poca", "auto"] = "ppo"
    hyperparameters: SerializeAsAny[Hyperparameters] = Field(
        default_factory=lambda data: TRAINERS[data.get("trainer_type", "ppo")]()
    )
    checkpoint_interval: Positive = 500000
    network_settings: NetworkSettings = NetworkSettings()
    reward_signals: RewardSignals = RewardSignals(extrinsic=RewardSignal())
    init_path: str | None = None
    keep_checkpoints: Whole = 5
    even_checkpoints: bool = False
    max_steps: Positive = 500000
    time_horizon: Positive = 64
    summary_freq: Positive = 50000
    threaded: bool = False
    self_play: SelfPlaySettings | None = None
    behavioral_cloning: CloningSettings | None = None
    framework: str | None = Field(
        default=None, exclude=True
    )  # accepted from old files, and ignored

    @model_validator(mode="before")
    @classmethod
    def _auto_has_other_defaults(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or data.get("trainer_type") != "auto":
            return data
        given = {key: value for key, value in data.items() if value is not None}
        return merge(AUTO_DEFAULTS, given)

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _of_this_trainer(cls, value: Any, info: ValidationInfo) -> Any:
        if "trainer_type" not in info.data:  # itself invalid, and reported
            return Hyperparameters()
        return TRAINERS[info.data["trainer_type"]].model_validate(value, context=info.context)

    @model_validator(mode="after")
    def _sequences_fit_a_batch(self) -> Self:
        memory, batch_size = self.network_settings.memory, self.hyperparameters.batch_size
        if memory and memory.sequence_length > batch_size > 0:
            raise ValueError(
                f"sequence_length ({memory.sequence_length}) exceeds batch_size ({batch_size}). "
                "Lower the first or raise the second"
            )
        return self

    @property
    def off_policy(self) -> bool:
        return self.trainer_type in ("sac", "auto")

    @property
    def fills_idle_time(self) -> bool:
        hyper = self.hyperparameters
        return isinstance(hyper, AutoSettings) and hyper.fill_idle_time

    @property
    def repeatable(self) -> bool:
        """Whether the clock has no say in what is learned."""
        return not (self.fills_idle_time or (self.threaded and not self.off_policy))

    @property
    def demos(self) -> dict[str, DemoSettings]:
        """By the section that learns from them."""
        users = {"gail": self.reward_signals.gail, "behavioral_cloning": self.behavioral_cloning}
        return {name: section for name, section in users.items() if section}

    @property
    def steps_between_checkpoints(self) -> int:
        if self.even_checkpoints and self.keep_checkpoints > 0:
            return max(self.max_steps // self.keep_checkpoints, 1)
        return self.checkpoint_interval
