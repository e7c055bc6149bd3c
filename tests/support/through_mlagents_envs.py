"""Prints what `mlagents_envs` makes of a player: PORT PLAYER [its arguments]."""

import hashlib
import sys

import numpy as np

from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import (
    EngineConfig,
    EngineConfigurationChannel,
)
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel


def show(value):
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()[:16]
        return value.dtype.name, value.shape, digest
    return [show(each) for each in value] if isinstance(value, list) else str(value)


engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
engine.set_configuration(EngineConfig.default_config())
parameters.set_float_parameter("a", 1.5)
parameters.set_gaussian_sampler_parameters("b", 1, 2, 3)
parameters.set_uniform_sampler_parameters("c", 1, 2, 3)
parameters.set_multirangeuniform_sampler_parameters("tiles", [(1, 2), (4, 6)], 3)
print([bytes(message) for channel in (engine, parameters) for message in channel.message_queue])
options = {"base_port": int(sys.argv[1]), "additional_args": sys.argv[3:], "seed": 5}
env = UnityEnvironment(sys.argv[2], side_channels=[engine, parameters], **options)
print(len(env.behavior_specs), env.academy_capabilities.baseRLCapabilities)
np.random.seed(0)  # noqa: NPY002
for step in range(70):
    env.reset() if step == 65 else env.step()
    for name, spec in sorted(env.behavior_specs.items()):
        print(
            [
                (s.shape, [*map(int, s.dimension_property)], s.observation_type.name, s.name)
                for s in spec.observation_specs
            ]
        )
        asking, ended = env.get_steps(name)
        for steps in (asking, ended):
            for field in ("obs", "reward", "agent_id", "group_id", "group_reward"):
                print(name, step, field, show(getattr(steps, field)))
            print([[show(value) for value in steps[agent]] for agent in list(steps)[:1]])
        print(spec.action_spec, show(asking.action_mask), show(ended.interrupted))
        actions = spec.action_spec.random_action(len(asking))
        if asking.action_mask:
            luck = [np.random.random(mask.shape) * ~mask for mask in asking.action_mask]  # noqa: NPY002
            actions.add_discrete(np.stack([each.argmax(axis=1) for each in luck], axis=1))
        if step % 2:
            env.set_actions(name, actions)
        for row, agent in enumerate(asking if step % 2 == 0 else ()):
            one = ActionTuple(actions.continuous[row : row + 1], actions.discrete[row : row + 1])
            env.set_action_for_agent(name, agent, one)
env.close()
