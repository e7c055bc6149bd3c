"""An `--env` scheme in a module of its own, which a subprocess can import."""

from tiltyard.envs.schemes import PythonScheme
from tiltyard.game import Agent, Behavior
from tiltyard.game.driven import DrivenGame


class Still(Agent):
    def __init__(self, name, seed):
        super().__init__(Behavior(name, observations=1, continuous=1))
        self.shown = seed

    def collect_observations(self, sensor):
        sensor.add(self.shown)


class Toy(PythonScheme):
    """`toy:NAME` is one agent of the behavior NAME, which observes the game's seed."""

    prefix = "toy:"

    def open_game(self, env, seed, copy=0, render=False):
        return DrivenGame(lambda academy: academy.add(Still(self.name, seed)), seed)
