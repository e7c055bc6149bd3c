"""Games, to be named as `--env`, with ordinary habits that can make a score or a run go wrong."""

import os
import signal

from tiltyard.game import Agent, AgentGroup, Behavior

HERE = __file__


class Ticket(Agent):
    def __init__(self, name="Ticket", team=0, max_step=2):
        super().__init__(Behavior(name, observations=1, branches=[2], team=team), max_step=max_step)

    def collect_observations(self, sensor):
        sensor.add(self.academy.rng.random())

    def on_action_received(self, actions):
        pass


class Lottery(Ticket):
    """One in five wins 1 at once. The others earn nothing, and take 50 steps."""

    def on_action_received(self, actions):
        if self.step_count == 1 and self.academy.rng.random() < 0.2:
            self.add_reward(1)
            self.end_episode()


def lottery(academy):
    for _ in range(128):
        academy.add(Lottery(max_step=50))


class Mate(Ticket):
    def on_action_received(self, actions):
        self.group.add_reward(1)
        self.end_episode()


def paid_in_turns(academy):
    """The second reward comes when the first agent's episode has already ended."""
    AgentGroup([academy.add(Mate(max_step=0)) for _ in range(2)])


def paid_as_a_group(academy):
    group = AgentGroup()
    for _ in range(4):
        group.add(academy.add(Ticket(max_step=0)))

    @academy.on_post_step
    def pay():
        group.add_reward(3)
        group.end_episode()


class Advance(Ticket):
    def on_episode_begin(self):
        self.add_reward(3)


def paid_before_deciding(academy):
    for _ in range(4):
        academy.add(Advance())


def _leaves(academy, agent, after=5):
    academy.on_post_step(lambda: academy.total_step_count >= after and agent.disable())
    academy.on_post_step(lambda: academy.total_step_count < 30_000 or 1 / 0)


def one_behavior_leaves(academy):
    academy.add(Ticket())
    _leaves(academy, academy.add(Ticket("Extra")))


def first_team_leaves(academy):
    _leaves(academy, academy.add(Ticket(team=0)))
    academy.add(Ticket(team=1))


def pair(academy):
    """With the parameter `kill`, its process dies at that step as in a power cut."""
    for name in ("A", "B"):
        academy.add(Advance(name))

    @academy.on_post_step
    def kill():
        if academy.total_step_count == academy.parameters.get("kill", -1):
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
