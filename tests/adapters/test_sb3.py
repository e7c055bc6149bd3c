"""Stable-Baselines3 through `SB3VecEnv`."""

from contextlib import closing

import numpy as np
import pytest

from tiltyard import TiltyardError, adapters
from tiltyard.game import Agent, Behavior

pytestmark = pytest.mark.lengthy


@pytest.fixture(autouse=True)
def sb3(torch):
    torch.set_num_threads(1)
    return pytest.importorskip("stable_baselines3")


class Counter(Agent):
    """Counts its steps. One of these agents ends its episodes, and the other runs out of time."""

    def __init__(self, ends):
        super().__init__(Behavior("Count", observations=1, branches=[2, 2]), max_step=3)
        self.ends = ends

    def on_episode_begin(self):
        self.count = 0

    def collect_observations(self, sensor):
        sensor.add(self.count)

    def mask_actions(self, mask):
        mask.forbid(1, int(self.ends))

    def on_action_received(self, actions):
        self.count += 1
        self.add_reward(0.5)
        if self.ends and self.count == 2:
            self.end_episode()


def counters(academy):
    academy.add(Counter(ends=True)), academy.add(Counter(ends=False))


def test_final_observations_time_limits_and_masks():
    with closing(adapters.SB3VecEnv(counters)) as envs:
        assert envs.reset().tolist() == [[0], [0]]
        masks = [[True, True, True, False], [True, True, False, True]]
        assert np.stack(envs.env_method("action_masks")).tolist() == masks
        ends = []
        for _ in range(3):
            obs, rewards, dones, infos = envs.step(np.array([[0, 0], [0, 1]]))
            assert rewards.tolist() == [0.5, 0.5]
            for slot in np.flatnonzero(dones):
                info = infos[slot]
                ends.append((slot, obs[slot], info["terminal_observation"]))
                assert info["TimeLimit.truncated"] == (slot == 1)
        assert ends == [(0, 0, 2), (1, 0, 3)]


def test_images_several_sensors_and_rendering(sb3):
    with closing(adapters.SB3VecEnv("grid", render_mode="rgb_array")) as envs:
        model = sb3.PPO("MultiInputPolicy", envs, n_steps=64, n_epochs=1, seed=1).learn(512)
        assert model.num_timesteps == 512
        assert envs.render().shape[2] == 3


def test_both_kinds_of_action_are_refused():
    with pytest.raises(TiltyardError, match="takes only one kind"):
        adapters.SB3VecEnv("food")


@pytest.mark.learning
def test_ppo_learns(sb3):
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecMonitor

    with closing(VecMonitor(adapters.SB3VecEnv("line"))) as envs:
        assert not envs.has_attr("action_masks")
        model = sb3.PPO("MlpPolicy", envs, n_steps=64, batch_size=128, seed=1)
        assert evaluate_policy(model, envs, 40, deterministic=False)[0] < 0.3
        assert evaluate_policy(model.learn(10_000), envs, 40, deterministic=False)[0] > 0.85


class Chooser(Agent):
    """The cue asks for the first or the second of the two choices, out of 12, that are allowed."""

    def __init__(self):
        super().__init__(Behavior("Choose", observations=1, branches=[12]))

    def on_episode_begin(self):
        self.cue = int(self.academy.rng.integers(2))
        self.allowed = self.academy.rng.integers([0, 6], [6, 12]).tolist()

    def collect_observations(self, sensor):
        sensor.add(2 * self.cue - 1)

    def mask_actions(self, mask):
        mask.forbid(0, *(set(range(12)) - set(self.allowed)))

    def on_action_received(self, actions):
        self.add_reward(float(actions.discrete[0] == self.allowed[self.cue]))
        self.end_episode()


@pytest.mark.learning
@pytest.mark.parametrize("masked", [True, False])
def test_maskable_ppo_learns_what_it_cannot_without_the_masks(masked):
    contrib = pytest.importorskip("sb3_contrib")
    from sb3_contrib.common.maskable.evaluation import evaluate_policy

    def make(academy):
        for _ in range(8):
            academy.add(Chooser())

    with closing(adapters.SB3VecEnv(make)) as envs:
        model = contrib.MaskablePPO("MlpPolicy", envs, n_steps=32, batch_size=128, seed=1)
        model.learn(3000, use_masking=masked)
        score, _ = evaluate_policy(model, envs, 200, use_masking=masked, warn=False)
    assert score > 0.95 if masked else score < 0.4
