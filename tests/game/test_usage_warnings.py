"""Parameters that a Python game never reads, and rewards that it drops, are named once."""

import pytest

import tiltyard
from tiltyard.core.steps import Sampler
from tiltyard.game import Academy, AgentBatch, AgentGroup, Behavior
from tiltyard.wire.channels import parameter_frames

from support import small
from support.agents import Diarist
from support.scenes import HERE


def sent(*names):
    return parameter_frames({name: Sampler("constant", (1.0,)) for name in names})


def test_only_the_parameter_that_is_never_read_is_named(drive, caplog):
    def make(academy):
        academy.add(Diarist(max_step=3))
        academy.parameters.set("own", 1)
        academy.parameters.on_change("wind", lambda _: None)
        academy.on_pre_step(lambda step: step > 150 and academy.parameters.get("late", 0))

    game = drive(make, messages=sent("wind", "late", "gravity"))
    for _ in range(300):
        game.game.deliver(sent("gravity"))
        game.step()
    (said,) = caplog.messages
    assert "never read the environment parameter 'gravity'" in said
    assert said.endswith("It reads 'late', 'wind'.")


def test_a_short_game_names_it_on_closing(drive, caplog):
    game = drive(lambda academy: academy.add(Diarist()), messages=sent("gravity"))
    for _ in range(20):
        game.step()
    assert not caplog.messages
    game.game.close()
    assert "'gravity'" in caplog.text


@pytest.mark.parametrize("copies", [1, 2])
def test_a_run_names_a_misspelt_parameter_once(capfd, copies):
    config = small(300) | {"environment_parameters": {"pays": 2}}
    tiltyard.train(config, env=f"{HERE}:even", num_envs=copies)
    said, errors = capfd.readouterr()
    assert "pays" not in errors
    assert said.count("parameter 'pays', so it has had no effect. Did you mean 'pay'?") == 1


def in_order(agent, group, step):
    agent.add_reward(1)
    group.add_reward(1)
    group.end_episode()
    agent.end_episode()


def ended_twice(agent, group, step):
    agent.end_episode()
    group.add_reward(1)
    group.end_episode()


def now_and_then(agent, group, step):
    (in_order if step % 3 else ended_twice)(agent, group, step)


def paid_when_gone(agent, group, step):
    agent.disable()
    agent.add_reward(1)
    agent.enable()


def paid_between_the_end_and_leaving(agent, group, step):
    agent.end_episode()
    agent.add_reward(1)
    agent.disable()
    agent.enable()


def group_paid_when_gone(agent, group, step):
    agent.disable()
    group.set_reward(1)
    agent.enable()
    group.add(agent)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (in_order, []),
        (now_and_then, []),
        (ended_twice, ["before the agent's first decision"]),
        (paid_between_the_end_and_leaving, ["before the agent's first decision"]),
        (paid_when_gone, ["an agent that is disabled"]),
        (group_paid_when_gone, ["a group without members"]),
    ],
)
def test_rewards_that_reach_nobody_are_named_in_training(drive, caplog, rule, expected):
    def make(academy):
        agent = academy.add(Diarist())
        group = AgentGroup([agent])
        academy.on_post_step(lambda: rule(agent, group, academy.step_count))

    with Academy() as alone:
        make(alone)
        alone.run(steps=100)
    assert not caplog.messages
    game = drive(make)
    for _ in range(100):
        game.step()
    assert len(caplog.messages) == len(expected)
    assert all(words in caplog.text for words in expected)


def test_so_are_those_of_a_batch(drive, caplog):
    class EndsTwice(AgentBatch):
        def collect_observations(self):
            return [[0]] * self.count

        def on_action_received(self, actions):
            self.end_episode(slice(None))
            self.add_reward(1)
            self.end_episode(slice(None))

    game = drive(lambda a: a.add(EndsTwice(Behavior("A", observations=1, continuous=1), 20)))
    for _ in range(10):
        game.step()
    (said,) = caplog.messages
    assert said.startswith("'A' has rewards that are discarded")
