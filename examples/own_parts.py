"""An encoder and a reward signal of your own. own_parts.yaml names both.

cd examples && tiltyard train own_parts.yaml --env food
"""

import equinox as eqx
import jax
import jax.numpy as jnp


class RayConv(eqx.Module):
    """A 1-D convolution over rays, so that what is learned of one direction serves all."""

    convolution: eqx.nn.Conv1d
    order: tuple[int, ...]

    def __init__(self, shape, *, key, tags, channels=16):
        rays = shape[0] // (tags + 2)  # each gives its tags, whether it missed, and its length
        # A sensor lists the middle ray first, and then those to its right and left in turns.
        self.order = (*range(rays - 2, 0, -2), *range(0, rays, 2))
        self.convolution = eqx.nn.Conv1d(tags + 2, channels, kernel_size=3, padding=1, key=key)

    def __call__(self, x):
        fan = x.reshape(len(self.order), -1)[jnp.array(self.order)]
        return jax.nn.swish(self.convolution(fan.T))


class Surprise(eqx.Module):
    """A reward for steps whose outcome a small model cannot yet predict."""

    model: eqx.nn.MLP

    def __init__(self, shapes, action_size, *, key):
        (size,) = shapes[0]
        self.model = eqx.nn.MLP(size + action_size, size, width_size=32, depth=1, key=key)

    def loss(self, obs, action, next_obs):
        return ((self.model(jnp.concatenate([obs[0], action])) - next_obs[0]) ** 2).mean()

    def reward(self, obs, action, next_obs):
        return self.loss(obs, action, next_obs)
