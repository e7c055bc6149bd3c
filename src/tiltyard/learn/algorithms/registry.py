"""The constructor of each `trainer_type`. Its settings and traits are in `config.trainers`."""

from collections.abc import Callable

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.algorithms.auto.algorithm import Auto
from tiltyard.learn.algorithms.base import Algorithm
from tiltyard.learn.algorithms.poca import POCA
from tiltyard.learn.algorithms.ppo import PPO
from tiltyard.learn.algorithms.sac import SAC

ALGORITHMS: dict[str, Callable[[BehaviorSpec, BehaviorSettings], Algorithm]] = {
    "ppo": PPO,
    "poca": POCA,
    "sac": SAC,
    "auto": Auto,
}
