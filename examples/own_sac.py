"""Train `ball` with a SAC loop of one's own, over the low-level API. Needs PyTorch.

python examples/own_sac.py                    # the built-in game, as a player
python examples/own_sac.py builds/3DBall      # or any player with one continuous behavior
"""

import copy
import sys
import sysconfig
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

STEPS, BATCH, GAMMA, TAU, ALPHA, UPDATES = 30_000, 128, 0.97, 0.02, 0.01, 2


def network(inputs, outputs):
    hidden = [nn.Linear(inputs, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


class SAC:
    def __init__(self, observations, actions):
        self.actor = network(observations, 2 * actions)
        self.critics = nn.ModuleList(network(observations + actions, 1) for _ in range(2))
        self.targets = copy.deepcopy(self.critics)
        self.optimisers = [
            torch.optim.Adam(n.parameters(), 2e-3) for n in (self.critics, self.actor)
        ]

    def sample(self, obs):
        mean, log_std = self.actor(obs).chunk(2, dim=1)
        normal = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp(), validate_args=False)
        action = (raw := normal.rsample()).tanh()
        return action, (normal.log_prob(raw) - torch.log(1 - action**2 + 1e-6)).sum(1)

    def soft_value(self, critics, obs):
        action, log_prob = self.sample(obs)
        return values(critics, obs, action).mean(0) - ALPHA * log_prob

    def update(self, obs, action, reward, after, terminated):
        with torch.no_grad():
            backup = reward + GAMMA * (1 - terminated) * self.soft_value(self.targets, after)
        descend(self.optimisers[0], ((values(self.critics, obs, action) - backup) ** 2).mean())
        descend(self.optimisers[1], -self.soft_value(self.critics, obs).mean())
        for slow, fast in zip(self.targets.parameters(), self.critics.parameters(), strict=True):
            slow.data.lerp_(fast.data, TAU)


def values(critics, obs, action):
    return torch.stack([critic(torch.cat([obs, action], 1))[:, 0] for critic in critics])


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def train(env, seed=0):
    """Returns the mean return of the last episodes."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    env.reset()
    ((behavior, spec),) = env.behavior_specs.items()
    sac = SAC(sum(s.shape[0] for s in spec.observation_specs), spec.action_spec.continuous_size)
    replay, waiting = [], {}  # an agent's observation and action wait for their outcome
    running, returns = defaultdict(float), deque(maxlen=12)
    while len(replay) < STEPS:
        asking, ended = env.get_steps(behavior)
        for steps in (ended, asking):  # an agent can be in both: first it ends, then it begins
            for agent, step in steps.items():
                if agent in waiting:
                    terminated = steps is ended and not step.interrupted
                    replay.append(
                        (*waiting.pop(agent), step.reward, np.hstack(step.obs), terminated)
                    )
                    running[agent] += step.reward
                if steps is ended:
                    returns.append(running.pop(agent, 0))
        if len(asking):
            obs = np.hstack(asking.obs)
            actions = sac.sample(torch.as_tensor(obs))[0].detach().numpy()
            env.set_actions(behavior, ActionTuple(actions))
            waiting.update(zip(asking, zip(obs, actions, strict=True), strict=True))
        env.step()
        for _ in range(UPDATES if len(replay) > BATCH else 0):
            batch = zip(*(replay[i] for i in rng.integers(len(replay), size=BATCH)), strict=True)
            sac.update(*(torch.as_tensor(np.array(column, np.float32)) for column in batch))
    return float(np.mean(returns))


def main(player=None, **options):
    torch.set_num_threads(1)
    engine = EngineConfigurationChannel()
    engine.set_configuration_parameters(time_scale=20)
    env = UnityEnvironment(
        player or Path(sysconfig.get_path("scripts"), "tiltyard"),
        additional_args=None if player else ["host", "ball"],
        side_channels=[engine],
        no_graphics=True,
        **options,
    )
    try:
        return train(env)
    finally:
        env.close()


if __name__ == "__main__":
    print(f"The last episodes earned {main(*sys.argv[1:2]):.1f} on average.")
