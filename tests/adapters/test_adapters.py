"""Our games for other libraries, and PettingZoo's for us."""

from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

import tiltyard
from tiltyard import TiltyardError
from tiltyard.adapters import GymnasiumEnv, GymnasiumVectorEnv, PettingZooEnv

from support import SCRIPT, free_ports, small
from support.client import agent, brain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # their advice on names and bounds


@pytest.mark.parametrize("game", ["ball", "grid", "food", "sorter", "escape"])
def test_gymnasiums_own_checks_pass(game):
    with GymnasiumEnv(game) as env:
        check_env(env, skip_render_check=True)
        obs, info = env.reset(seed=3)
        for _ in range(100):
            obs, _, terminated, truncated, info = env.step(
                env.action_space.sample(info.get("action_mask"))
            )
            assert obs in env.observation_space
            if terminated or truncated:
                obs, info = env.reset()


@pytest.mark.parametrize("game", ["hallway", "escape", "soccer", "line-several"])
def test_pettingzoos_own_checks_pass(game):
    parallel_api_test(env := PettingZooEnv(game), num_cycles=70)
    api_test(parallel_to_aec(env), num_cycles=20)
    parallel_seed_test(lambda: PettingZooEnv(game), num_cycles=10)


def test_a_player_keeps_final_observations_truncation_and_masks():
    flags = {"env_args": ["host", "sorter"], "base_port": free_ports(), "parameters": {"tiles": 1}}
    with GymnasiumEnv(SCRIPT, **flags) as env:
        tiles, info = env.reset()
        assert info["action_mask"].tolist() == env.action_masks().tolist() == tiles[0, :6].tolist()
        final, *outcome, _ = env.step(info["action_mask"].argmax())
        assert (final.any(), *outcome) == (False, 1, True, False)
        assert env.reset()[0].any()
        with pytest.raises(TiltyardError, match=r"action 6 is not in Discrete\(6\)"):
            env.step(6)


def test_each_agent_has_a_slot():
    envs = RecordEpisodeStatistics(GymnasiumVectorEnv("hallway"))
    obs, _ = envs.reset(seed=1)
    assert obs in envs.observation_space
    signs, late = obs[:, :2].argmax(axis=1) + 1, np.arange(12) >= 4
    for _ in range(6):
        envs.step(np.zeros(12, int))
    obs, rewards, terminated, truncated, info = envs.step(signs * ~late)
    assert (terminated.tolist(), truncated.any()) == ((~late).tolist(), False)
    assert rewards == pytest.approx(~late - 0.01)
    assert [info["final_obs"][0][2], obs[0, 2], info["episode"]["l"][0]] == [1, 0, 7]
    for _ in range(33):
        *_, terminated, truncated, info = envs.step(np.zeros(12, int))
    assert (truncated.tolist(), terminated.any()) == (late.tolist(), False)
    envs.close()


def test_the_slot_of_a_dead_agent_waits_for_it():
    envs = GymnasiumVectorEnv("escape", seed=1)
    (obs, info), waited = envs.reset(), 0
    for _ in range(70):
        before = info["deciding"]
        obs, rewards, terminated, _, info = envs.step(np.sign(obs[:, :2]))  # towards the dragon
        assert not (terminated | (rewards != 0))[~before].any()
        waited += (~before).sum()
    assert waited > 100
    assert info["deciding"].sum() >= 16
    envs.close()


def early_rewards(client):
    """Agent 0 earns 3 before it decides. Agent 1 earns 5 and never does, and agent 2 nothing."""
    ends = [agent(i, [0], reward=reward, done=True) for i, reward in enumerate([1, 5, 0])]
    brains, first = [brain("One", branches=[2])], agent(0, [0], reward=3)
    client.step({"One": [first]}, brains)
    while True:
        client.step({"One": [*ends, first]}, brains)


def test_a_reward_before_the_first_decision_comes_with_the_first_step(editor):
    editor(early_rewards)
    with GymnasiumEnv() as env:
        for _ in range(2):
            env.reset()
            assert env.step(0)[1:3] == (4, True)


def test_the_end_of_an_agent_that_never_decided_is_shown_if_it_earned(editor):
    editor(early_rewards)
    env = PettingZooEnv()
    _, rewards, terminated, *_ = env.step({})
    env.close()
    assert rewards == {"One?agent_id=0": 4, "One?agent_id=1": 5}
    assert all(terminated.values())


def test_a_player_that_restarts_truncates_the_episode():
    before = psutil.Process().children()
    with GymnasiumEnv(SCRIPT, env_args=["host", "hallway"], base_port=free_ports()) as env:
        env.reset()
        (player,) = [
            p for p in psutil.Process().children() if p not in before and "hallway" in p.cmdline()
        ]
        player.kill()
        assert env.step(0)[1:4] == (0, False, True)
        env.reset()
        assert env.step(0)[2:4] == (False, False)


def test_a_game_with_several_behaviors_asks_which():
    with pytest.raises(TiltyardError, match=r"'LineDiscrete', 'Line'\. Choose one"):
        GymnasiumEnv("line-several")
    with GymnasiumEnv("line-several", behavior="LineDiscrete") as env:
        assert env.action_space.n == 2


@pytest.mark.learning
def test_stable_baselines3_learns_ball(torch):
    baselines = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    with GymnasiumEnv("ball") as env:
        options = {"n_steps": 1024, "batch_size": 128, "learning_rate": 2e-3, "gamma": 0.97}
        model = baselines.PPO("MlpPolicy", env, seed=1, **options)
        assert evaluate_policy(model, env, 5)[0] < 5
        assert evaluate_policy(model.learn(16_000), env, 5)[0] > 90


ZOO = """
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

class Cues(ParallelEnv):
    metadata, render_mode, possible_agents = {"name": "cues"}, None, ["seer_0", "seer_1", "mover"]
    def observation_space(self, agent):
        cue = spaces.Discrete(2)
        masked = spaces.Dict(observation=cue, action_mask=spaces.MultiBinary(3))
        return cue if agent == "mover" else masked
    def action_space(self, agent):
        return spaces.Box(0, 4, (1,)) if agent == "mover" else spaces.Discrete(3)
    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.cue = self.possible_agents[:], int(self.rng.integers(2))
        masked = {"observation": self.cue, "action_mask": np.int8([1, 1, 0])}
        self.obs = {"seer_0": masked, "seer_1": masked, "mover": self.cue}
        return self.obs, {agent: {} for agent in self.obs}
    def step(self, actions):
        assert 2 not in (actions["seer_0"], actions["seer_1"])
        actions, self.agents = actions | {"mover": actions["mover"][0] > 2}, []
        rewards = {agent: float(action == self.cue) for agent, action in actions.items()}
        return self.obs, rewards, *(dict.fromkeys(actions, each) for each in (True, False, {}))
"""


@pytest.mark.parametrize("offer", ["parallel_env = Cues", "env = lambda: parallel_to_aec(Cues())"])
@pytest.mark.lengthy
def test_a_pettingzoo_environment_is_trained(offer):
    name = f"zoo_{offer[:3]}"
    Path(f"{name}.py").write_text(ZOO + offer)
    behaviors = tiltyard.train(small(3000), env=f"pettingzoo:{name}", num_envs=4, seed=1).behaviors
    assert {name: each.mean_reward > 0.9 for name, each in behaviors.items()} == {
        "seer": True,
        "mover": True,
    }
