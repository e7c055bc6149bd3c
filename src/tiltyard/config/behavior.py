"""The settings of one behavior, with the names and defaults of ML-Agents 1.1.0."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tiltyard.config.own import OwnCode
from tiltyard.config.section import (
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    Section,
    Whole,
    merge,
    ours,
)
from tiltyard.config.trainers import TRAINERS, AutoSettings, Hyperparameters, TrainerType, Traits
from tiltyard.core.errors import ConfigError

DemoOrder = Literal["auto", "recorder", "aligned"]


TRAINER_ADVICE = "Use ppo or sac. To imitate, give either a `behavioral_cloning` section."


class MemorySettings(Section):
    lenient = True
    sequence_length: Positive = 64
    """Steps that a gradient flows back. At most `batch_size`."""
    memory_size: Annotated[Positive, Field(multiple_of=2)] = 128
    """Even: half is the LSTM's output, and half its cell."""


class NetworkSettings(Section):
    lenient = True
    normalize: bool = False
    """Scale vector observations by their running mean and deviation."""
    hidden_units: Positive = 128
    """The width of each dense layer."""
    num_layers: Annotated[Count, Field(le=1024)] = 2
    """How many dense layers."""
    vis_encode_type: Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"] = (
        "simple"
    )
    """The encoder of images."""
    memory: MemorySettings | None = None
    """An LSTM, for agents that must remember."""
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    """With `hyper` a goal signal makes the weights of the last dense layer."""
    deterministic: bool = False
    """Always take the likeliest action."""
    encoders: dict[str, OwnCode] = ours({})
    """Your own, by the sensor's name, in which `*` stands for any text."""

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
    """The discount of future rewards."""
    strength: Number = 1.0
    """What the reward is multiplied by."""
    network_settings: NetworkSettings = NetworkSettings()
    """Of the reward model, if it has one of ours."""


class LearnedSignal(RewardSignal):
    learning_rate: NonNegative = 3e-4
    """Of the reward model."""
    encoding_size: Positive | None = None
    """The old name of its `hidden_units`."""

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
    """A `.demo` file, or a folder of them."""
    demo_order: DemoOrder = ours("auto")
    """Whether an action is stored with the next record, as by Unity's recorder, or aligned."""


class GAILSettings(DemoSettings, LearnedSignal):
    use_actions: bool = False
    """The discriminator also judges the action."""
    use_vail: bool = False
    """A bottleneck holds the discriminator back."""


class OwnSignalSettings(OwnCode, LearnedSignal):
    pass


def _is_off(signal: RewardSignal | None) -> bool:
    return signal is None


class RewardSignals(Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OwnSignalSettings] = Field(init=False)

    extrinsic: RewardSignal | None = Field(default=None, exclude_if=_is_off)
    """The agent's reward plus its group's."""
    curiosity: LearnedSignal | None = Field(default=None, exclude_if=_is_off)
    """For outcomes that the agent cannot yet predict."""
    rnd: RNDSettings | None = Field(default=None, exclude_if=_is_off)
    """For observations seldom seen."""
    gail: GAILSettings | None = Field(default=None, exclude_if=_is_off)
    """For steps that pass for demonstrations."""

    @model_validator(mode="before")
    @classmethod
    def _naming_a_signal_turns_it_on(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {name: signal or {} for name, signal in data.items()} or {"extrinsic": {}}

    @classmethod
    def _takes(cls, key: Any, value: Any) -> bool:
        is_own = isinstance(value, Mapping) and "use" in value
        return key in cls.model_fields or (is_own and str(key).isidentifier())

    @property
    def active(self) -> dict[str, RewardSignal]:
        return {name: signal for name, signal in self if signal is not None}


class CloningSettings(DemoSettings):
    lenient = True
    steps: Count = 0
    """Above 0: fade out until this step."""
    strength: NonNegative = 1.0
    """Times the learning rate."""
    samples_per_update: Count = 0
    """Above 0: the most steps in a pass."""
    num_epoch: Positive | None = None
    """Passes after each update. By default 3."""
    batch_size: Positive | None = None
    """By default the trainer's."""


class SelfPlaySettings(Section):
    lenient = True
    save_steps: Positive = 20000
    """Between snapshots."""
    team_change: Positive = Field(default_factory=lambda s: 5 * s.get("save_steps", 0))
    """Steps until the next team learns. Five times `save_steps` unless set."""
    swap_steps: Positive = 2000
    """Opponents' steps between draws of who plays them."""
    window: Positive = 10
    """Snapshots kept."""
    play_against_latest_model_ratio: Fraction = 0.5
    """How often the opponent is the present policy, and not a snapshot."""
    initial_elo: float = 1200.0
    """The first rating."""


class BehaviorSettings(Section):
    trainer_type: TrainerType = "ppo"
    """The algorithm. `auto` needs the fewest steps, and no tuning."""
    hyperparameters: SerializeAsAny[Hyperparameters] = Field(
        default_factory=lambda data: TRAINERS[data.get("trainer_type", "ppo")].hyperparameters()
    )
    """Those of that trainer."""
    checkpoint_interval: Positive = 500000
    """Steps between saves."""
    network_settings: NetworkSettings = NetworkSettings()
    """Of the actor and the critic."""
    reward_signals: RewardSignals = RewardSignals(extrinsic=RewardSignal())
    """Naming any replaces the default, `extrinsic`. Any other name is your own, with `use`."""
    init_path: str | None = None
    """A checkpoint to start from: ours, or a `.pt` of ML-Agents."""
    keep_checkpoints: Whole = 5
    """How many stay. 0 keeps all."""
    even_checkpoints: bool = False
    """Save every `max_steps` / `keep_checkpoints` steps."""
    max_steps: Positive = 500000
    """When training ends. A step is one decision of one agent."""
    time_horizon: Positive = 64
    """An agent's steps are cut into trajectories this long."""
    summary_freq: Positive = 50000
    """Steps between summaries. With `auto` the default is 2000."""
    threaded: bool = False
    """The game goes on during an update. With `auto` the default is true."""
    self_play: SelfPlaySettings | None = None
    """Teams play against past versions."""
    behavioral_cloning: CloningSettings | None = None
    """Also learn to copy demonstrations."""
    stop_at_reward: Number | None = ours(None)
    """End once the score reaches this."""
    stop_on_plateau: Positive | None = ours(None)
    """End after this many steps without a better score."""
    framework: str | None = Field(default=None, exclude=True)
    """Accepted from old files, and ignored."""
    unsupported_trainer: str | None = ours(None)
    """Stands for an old file's trainer, such as `imitation`. The behavior cannot be trained."""

    @model_validator(mode="before")
    @classmethod
    def _with_the_trainers_defaults(cls, data: Any) -> Any:
        traits = TRAINERS.get(str(data.get("trainer_type"))) if isinstance(data, Mapping) else None
        if not traits or not traits.defaults:
            return data
        given = {key: value for key, value in data.items() if value is not None}
        return merge(traits.defaults, given)

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _of_this_trainer(cls, value: Any, info: ValidationInfo) -> Any:
        if "trainer_type" not in info.data:  # itself invalid, and reported
            return Hyperparameters()
        traits = TRAINERS[info.data["trainer_type"]]
        return traits.hyperparameters.model_validate(value, context=info.context)

    @model_validator(mode="after")
    def _sequences_fit_a_batch(self) -> Self:
        memory, batch_size = self.network_settings.memory, self.hyperparameters.batch_size
        if memory and memory.sequence_length > batch_size > 0:
            raise ValueError(
                f"sequence_length ({memory.sequence_length}) exceeds batch_size ({batch_size}). "
                "Lower the first or raise the second"
            )
        return self

    def check_trainer(self, name: str) -> None:
        """Call it once the game has shown that it has this behavior."""
        if self.unsupported_trainer:
            raise ConfigError(
                f"The game has the behavior '{name}', whose trainer is not supported: "
                f"{self.unsupported_trainer}. {TRAINER_ADVICE}"
            )

    @property
    def traits(self) -> Traits:
        return TRAINERS[self.trainer_type]

    @property
    def fills_idle_time(self) -> bool:
        hyper = self.hyperparameters
        return isinstance(hyper, AutoSettings) and hyper.fill_idle_time

    @property
    def repeatable(self) -> bool:
        """Whether the clock has no say in what is learned."""
        return not (self.fills_idle_time or (self.threaded and not self.traits.replay_buffer))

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
