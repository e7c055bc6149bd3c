"""Each `trainer_type`: its hyperparameters, and the traits that the rest of the program asks for.

The constructors are in `tiltyard.learn.algorithms`, because this package may not load JAX.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from tiltyard.config.section import Count, Fraction, NonNegative, Positive, Section

Schedule = Literal["linear", "constant"]

DEFAULT_MAX_STEPS = 500_000
NO_END = 10**15  # the `max_steps` of a behavior that trains until it stops improving


class Hyperparameters(Section):
    batch_size: Positive = 1024
    """Steps in one gradient step."""
    buffer_size: Positive = 10240
    """An update comes once finished trajectories hold more steps than this."""
    learning_rate: NonNegative = 3e-4
    """Adam's, at the start."""
    learning_rate_schedule: Schedule = "linear"
    """`linear` falls to nearly 0 at `max_steps`."""


class OnPolicySettings(Hyperparameters):
    beta: NonNegative = 0.005
    """Weight of the entropy bonus."""
    epsilon: NonNegative = 0.2
    """Clipping of the probability ratio."""
    lambd: Fraction = 0.95
    """Of the advantage estimate: higher trusts the rewards more, and the critic less."""
    num_epoch: Positive = 3
    """Passes over the buffer in one update."""
    beta_schedule: Schedule = Field(default_factory=lambda s: s.get("learning_rate_schedule"))
    """`linear` falls to 1e-5. It follows `learning_rate_schedule` unless set."""
    epsilon_schedule: Schedule = Field(default_factory=lambda s: s.get("learning_rate_schedule"))
    """`linear` goes to 0.1. It follows `learning_rate_schedule` unless set."""


class PPOSettings(OnPolicySettings):
    shared_critic: bool = False
    """The critic reads the actor's layers, and has none of its own."""


class SACSettings(Hyperparameters):
    batch_size: Positive = 128
    buffer_size: Positive = 50000
    """Records in the replay buffer. The oldest make way."""
    learning_rate_schedule: Schedule = "constant"
    buffer_init_steps: Count = 0
    """Steps before the first update."""
    tau: Fraction = 0.005
    """How fast the target network follows."""
    steps_per_update: Annotated[float, Field(gt=0)] = 1.0
    """Steps of the agents for each gradient step."""
    save_replay_buffer: bool = False
    """Write the buffer with each checkpoint, and read it on `--resume`."""
    init_entcoef: NonNegative = 1.0
    """The entropy weights start here, and are then tuned."""
    reward_signal_steps_per_update: Annotated[float, Field(gt=0)] = Field(
        default_factory=lambda s: s.get("steps_per_update")
    )
    """The same for reward models. It follows `steps_per_update` unless set."""


class AutoSettings(Hyperparameters):
    """A value of 0 is chosen to suit the game, in learn/algorithms/auto/defaults.py."""

    batch_size: Count = 0
    """Steps in one gradient step. 0 suits it to the game."""
    buffer_size: Count = 0
    """Records in the replay buffer. 0 suits it to the game."""
    learning_rate: NonNegative = 1e-3
    steps_per_update: NonNegative = 0
    """Steps of the agents for each gradient step. 0 suits it to the game."""
    fill_idle_time: bool = False
    """Also learn whenever the game is busy. A seed then no longer repeats a run."""
    buffer_init_steps: Count = 0
    """Steps before the first update. 0 suits it to the game."""
    n_steps: Annotated[Count, Field(le=64)] = 0
    """Rewards that a target sums before it asks the critic. 0 suits it to each step."""
    tau: Fraction = 0
    """How fast the target network follows. 0 suits it to the game."""
    critic_units: Positive = 128
    """The width of the critics' layers. Change `hidden_units` together with it."""

    @classmethod
    def _advice(cls, key: str) -> str:
        if any(key in other.hyperparameters.model_fields for other in TRAINERS.values()):
            return "It is another trainer's. auto needs no `hyperparameters`: remove them all."
        return super()._advice(key)


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How an algorithm differs from PPO. Code asks for a trait, and never for a name."""

    hyperparameters: type[Hyperparameters]
    replay_buffer: bool = False
    """It learns from a replay buffer, so steps of an older policy are as good as new ones."""
    squashed_actions: bool = False
    """Continuous actions pass through tanh, and their deviation depends on the observation."""
    group_critic: bool = False
    """Its critic sees the whole group. The group's reward is reported apart from the agent's."""
    credits_groups: bool = False
    """It credits a group's rewards to each member, also to one that has died."""
    normed_network: bool = False
    """Its actor is a `NormedBody`, with the normalizers that go with it."""
    self_tuning: bool = False
    """It chooses its own sizes."""
    all_teams_learn: bool = False
    """In self-play it learns from the steps of every team, and not only from one at a time."""
    entropy_setting: str | None = None
    """The hyperparameter to raise when the policy explores too little."""
    size_settings: tuple[str, ...] = ()
    """The hyperparameters to lower when its networks do not fit into memory."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Settings of the behavior whose defaults differ from those of ML-Agents."""
    self_play_defaults: dict[str, Any] = field(default_factory=dict)
    """The same for a `self_play` section, if there is one."""

    def without_own_defaults(self, behavior: Mapping[str, Any]) -> dict[str, Any]:
        """A behavior's settings for another trainer, whose self-play has another pace."""
        section = behavior.get("self_play")
        if not isinstance(section, Mapping):
            return dict(behavior)
        own = {key: str(value) for key, value in self.self_play_defaults.items()}
        kept = {key: value for key, value in section.items() if own.get(key) != str(value)}
        return {**behavior, "self_play": kept}


TrainerType = Literal["ppo", "sac", "poca", "auto"]

TRAINERS = {
    "ppo": Traits(hyperparameters=PPOSettings, entropy_setting="beta"),
    "sac": Traits(
        hyperparameters=SACSettings,
        replay_buffer=True,
        squashed_actions=True,
        entropy_setting="init_entcoef",
    ),
    "poca": Traits(
        hyperparameters=OnPolicySettings,
        group_critic=True,
        credits_groups=True,
        entropy_setting="beta",
    ),
    "auto": Traits(
        hyperparameters=AutoSettings,
        replay_buffer=True,
        squashed_actions=True,
        normed_network=True,
        credits_groups=True,
        self_tuning=True,
        all_teams_learn=True,
        self_play_defaults={
            "save_steps": 5000,
            "swap_steps": 250,
            "team_change": 1000,
            "window": 20,
            "play_against_latest_model_ratio": 0.8,
        },
        size_settings=("critic_units",),
        defaults={
            "network_settings": {"normalize": True},
            "threaded": True,
            "summary_freq": 2000,
            "max_steps": NO_END,
        },
    ),
}
