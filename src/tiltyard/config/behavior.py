"""The settings of one behavior, with the names and defaults of ML-Agents 1.1.0."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from tiltyard.config import section
from tiltyard.config.own import OwnCode
from tiltyard.config.section import Count, Fraction, NonNegative, Number, Positive, Section, Whole
from tiltyard.config.trainers import (
    DEFAULT_MAX_STEPS,
    NO_END,
    TRAINERS,
    AutoSettings,
    Hyperparameters,
    TrainerType,
    Traits,
)
from tiltyard.core.errors import ConfigError

DemoOrder = Literal["auto", "recorder", "aligned"]


TRAINER_ADVICE = "Use ppo or sac. To imitate, give either a `behavioral_cloning` section."


class MemorySettings(Section):
    lenient = True
    sequence_length: Positive = 64
    """The number of steps in one training sequence. It may be at most `batch_size`."""
    memory_size: Annotated[Positive, Field(multiple_of=2)] = 128
    """The size of the memory. It must be even: half is the LSTM's output, and half its cell."""


class NetworkSettings(Section):
    lenient = True
    normalize: bool = False
    """Whether to scale vector observations by their running mean and standard deviation."""
    hidden_units: Positive = 128
    """The number of units in each dense layer."""
    num_layers: Annotated[Count, Field(le=1024)] = 2
    """The number of dense layers."""
    vis_encode_type: Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"] = (
        "simple"
    )
    """The kind of network that encodes images."""
    memory: MemorySettings | None = None
    """This section adds an LSTM, for agents that must remember earlier observations."""
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    """With `hyper`, the weights of the last dense layer are computed from the goal signals."""
    deterministic: bool = False
    """Whether agents always take the most likely action."""
    encoders: dict[str, OwnCode] = section.ours({})
    """Your own encoders, listed by sensor name. In a name, `*` matches any text."""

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
    """The discount factor. A higher value makes later rewards count more."""
    strength: Number = 1.0
    """The reward is multiplied by this number."""
    network_settings: NetworkSettings = NetworkSettings()
    """The network of the reward model. Only `curiosity`, `rnd` and `gail` have one."""


class LearnedSignal(RewardSignal):
    learning_rate: NonNegative = 3e-4
    """The learning rate of the reward model."""
    encoding_size: Positive | None = None
    """This is the old name for `hidden_units` in the signal's `network_settings`."""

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
    """The path of a `.demo` file, or of a folder with such files."""
    demo_order: DemoOrder = section.ours("auto")
    """Whether a file stores an action with the next record (`recorder`) or with its own."""


class GAILSettings(DemoSettings, LearnedSignal):
    use_actions: bool = False
    """Whether the discriminator sees the action as well as the observations."""
    use_vail: bool = False
    """Whether to add a variational bottleneck, which makes the discriminator learn more slowly."""


class OwnSignalSettings(OwnCode, LearnedSignal):
    """A reward signal whose class is in the user's code."""


def _is_off(signal: RewardSignal | None) -> bool:
    return signal is None


class RewardSignals(Section, extra="allow"):
    __pydantic_extra__: dict[str, OwnSignalSettings] = Field(init=False)

    extrinsic: RewardSignal | None = Field(default=None, exclude_if=_is_off)
    """The reward from the game. It is the agent's own reward plus its group's reward."""
    curiosity: LearnedSignal | None = Field(default=None, exclude_if=_is_off)
    """A reward for actions whose results the agent cannot predict yet."""
    rnd: RNDSettings | None = Field(default=None, exclude_if=_is_off)
    """A reward for observations that the agent has rarely seen."""
    gail: GAILSettings | None = Field(default=None, exclude_if=_is_off)
    """A reward for steps that look like those in the demonstrations."""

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
    """Cloning becomes weaker until this step, and then it stops. With 0 it does not weaken."""
    strength: NonNegative = 1.0
    """The learning rate of cloning is the trainer's learning rate multiplied by this number."""
    samples_per_update: Count = 0
    """The largest number of demonstration steps in one pass. With 0, all steps are used."""
    num_epoch: Positive | None = None
    """The number of passes over the demonstrations after each update. The default is 3."""
    batch_size: Positive | None = None
    """The number of steps in one gradient step. The default is the trainer's `batch_size`."""


class SelfPlaySettings(Section):
    lenient = True
    save_steps: Positive = 20000
    """The number of steps between two snapshots of the policy."""
    team_change: Positive = Field(default_factory=lambda s: 5 * s.get("save_steps", 0))
    """The number of steps until the next team learns. The default is 5 times `save_steps`."""
    swap_steps: Positive = 2000
    """The number of steps that the opponents take before they get another snapshot."""
    window: Positive = 10
    """The number of snapshots that are kept as possible opponents."""
    play_against_latest_model_ratio: Fraction = 0.5
    """The probability that the opponent is the current policy and not a snapshot."""
    initial_elo: float = 1200.0
    """The Elo rating at the start of training."""


class BehaviorSettings(Section):
    trainer_type: TrainerType = "ppo"
    """The learning algorithm. `auto` needs the fewest steps, and it needs no tuning."""
    hyperparameters: SerializeAsAny[Hyperparameters] = Field(
        default_factory=lambda data: TRAINERS[data.get("trainer_type", "ppo")].hyperparameters()
    )
    """The settings of the algorithm. The keys depend on `trainer_type`."""
    checkpoint_interval: Positive = 500000
    """The number of steps between two checkpoints."""
    network_settings: NetworkSettings = NetworkSettings()
    """The networks of the actor and the critic."""
    reward_signals: RewardSignals = RewardSignals(extrinsic=RewardSignal())
    """The rewards to learn from. The default is `extrinsic`. A signal of your own needs `use`."""
    init_path: str | None = None
    """The path of a checkpoint to start from. It may also be a `.pt` file of ML-Agents."""
    keep_checkpoints: Whole = 5
    """The number of checkpoints that are kept. With 0, all are kept."""
    even_checkpoints: bool = False
    """Whether to save every `max_steps` / `keep_checkpoints` steps, and ignore the interval."""
    max_steps: Positive = Field(default=DEFAULT_MAX_STEPS, exclude_if=lambda x: x == NO_END)
    """Training ends after this many decisions. Without it, `auto` ends when it stops improving."""
    time_horizon: Positive = 64
    """An agent's steps are cut into trajectories of at most this length."""
    summary_freq: Positive = 50000
    """The number of steps between two summaries. With `auto` the default is 2000."""
    threaded: bool = False
    """Whether the game keeps running during an update. With `auto` the default is true."""
    self_play: SelfPlaySettings | None = None
    """With this section, each team plays against earlier versions of the policy."""
    behavioral_cloning: CloningSettings | None = None
    """With this section, the agent also learns to copy the actions in demonstrations."""
    stop_at_reward: Number | None = section.ours(None)
    """Training ends when the score reaches this value."""
    stop_on_plateau: Positive | None = section.ours(None)
    """Training ends after this number of steps without a better score."""
    changed_observations: dict[str, tuple[Count, ...]] = section.ours({})
    """For `--initialize-from`: by sensor, the positions at which values were added or removed."""
    teacher: str | None = section.ours(None)
    """A model that the agent learns to copy first: an `.onnx` file, a checkpoint or a run."""
    teacher_steps: Positive = section.ours(20_000)
    """The number of steps for which the agent only copies its teacher."""
    framework: str | None = Field(default=None, exclude=True)
    """This key is accepted in old files. It has no effect."""
    unsupported_trainer: str | None = section.ours(None)
    """The trainer of an old file, such as `imitation`. Such a behavior cannot be trained."""

    @model_validator(mode="before")
    @classmethod
    def _with_the_trainers_defaults(cls, data: Any) -> Any:
        traits = TRAINERS.get(str(data.get("trainer_type"))) if isinstance(data, Mapping) else None
        if not traits or not traits.defaults:
            return data
        given = {key: value for key, value in data.items() if value is not None}
        plays_itself = isinstance(given.get("self_play"), Mapping)
        of_self_play = {"self_play": traits.self_play_defaults} if plays_itself else {}
        return section.merge(traits.defaults | of_self_play, given)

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
        """Raise `ConfigError` if its trainer is unsupported. Call it when the behavior appears."""
        if self.unsupported_trainer:
            raise ConfigError(
                f"The game has the behavior '{name}', whose trainer is not supported: "
                f"{self.unsupported_trainer}. {TRAINER_ADVICE}"
            )

    @property
    def traits(self) -> Traits:
        return TRAINERS[self.trainer_type]

    @property
    def ends_by_itself(self) -> bool:
        """Whether it has no `max_steps`, and trains until it stops improving."""
        return self.max_steps == NO_END

    @property
    def planned_steps(self) -> int:
        """`max_steps`, or ML-Agents' default for it, for what cannot do without an end."""
        return DEFAULT_MAX_STEPS if self.ends_by_itself else self.max_steps

    @property
    def steps_with_teacher(self) -> int:
        return max(min(self.teacher_steps, self.max_steps // 2), 1)

    @property
    def fills_idle_time(self) -> bool:
        hyper = self.hyperparameters
        return isinstance(hyper, AutoSettings) and hyper.fill_idle_time

    @property
    def repeatable(self) -> bool:
        """Whether a seed repeats the run, because nothing that is learned depends on timing."""
        return not (self.fills_idle_time or (self.threaded and not self.traits.replay_buffer))

    @property
    def demos(self) -> dict[str, DemoSettings]:
        """The sections that learn from demonstrations, by name."""
        users = {"gail": self.reward_signals.gail, "behavioral_cloning": self.behavioral_cloning}
        return {name: user for name, user in users.items() if user}

    @property
    def steps_between_checkpoints(self) -> int:
        if self.even_checkpoints and self.keep_checkpoints > 0:
            return max(self.planned_steps // self.keep_checkpoints, 1)
        return self.checkpoint_interval
