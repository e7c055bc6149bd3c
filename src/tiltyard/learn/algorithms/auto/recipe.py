"""The numbers of `auto` that are not settings. benchmarks/ablations.py varies them."""

from typing import NamedTuple


class Recipe(NamedTuple):
    """See docs/auto.md for the purpose of each part."""

    weight_decay: float = 0.3
    n_steps: int = 3  # a longer return runs through more of the mistakes of older policies
    ez_greedy: float = 0.3  # its share of the first decisions
    anticipation: float = 0.0  # the share of a minibatch that comes from the newest steps

    # Continuous actions
    pessimism: float = 0.0  # 0 takes the mean of the two critics, and 1 the lesser
    first_entropy_weight: float = 0.1  # in typical rewards
    entropy: float = -0.5  # the target, for each action
    entropy_horizon: float = 3.0  # how many decisions' entropy a state's value includes

    # Discrete actions
    sparsity: float = 0.1  # the L1 penalty of a critic's first layer, in learning rates
    hidden_sparsity: float = 0.0  # and of its other layers
    least_trace: float = 0.5  # the first share of a return that passes another policy's action
    most_trace: float = 1.0  # and that which passes the policy's own
    greedy: bool = True  # the target critic is the policy, where it can be
    averaged: float = 0.05  # the share of the updates over which the actor is its mean
    temperature: float = 0.005  # in standard deviations of the return
    inertia: float = 0.9  # the share of its logits that the policy's target keeps
    action_gap: float = 0.8  # the share of a choice's disadvantage that its target adds
    prediction: float = 4.0  # the weight of that loss
    novelty: float = 10.0  # the first weight of its values beside those of the rewards
    novelty_temperature: float = 0.02  # added to the temperature for each unit of that weight
    rehearsal: float = 0.25  # the share of a minibatch that leads to the first success
    first_horizon: float = 0.2  # the share of 1 / (1 - gamma) that a run begins with
    outcome: float = 0.0  # the weight of predicting a decision's gain or loss
    most_gamma: float = 1.0  # a limit on the `gamma` of the settings

    # A warm start
    frozen_steps: int = 1800  # for which the policy stays as it is
    anchor: float = 50.0  # the first pull to the first weights, in the unit of `weight_decay`
    calibration: float = 0.5  # the rate at which all values are first shifted and stretched
    teacher: float = 1.0  # what it is first worth to act as before, in deviations of the return
    taught_choices: float = 3.0  # times that, as the action gap also widens a critic's errors


# Weight decay keeps an encoder from learning its images by heart, and all its features matter.
# Shifted images make the values noisy, so the gaps between the choices must be wider.
CAMERA = Recipe(weight_decay=1.0, sparsity=0.0, inertia=0.7, action_gap=0.9, prediction=0.0)

# Fictitious play: a soft best reply to all the play in the replay buffer. Extra weight on the
# newest play damps its spirals (Shamma and Arslan, 2005).
SELF_PLAY = Recipe(
    ez_greedy=0.15,
    anticipation=0.15,
    temperature=0.25,  # here in the typical difference between the values of the choices
    sparsity=0.03,
    hidden_sparsity=0.02,
    action_gap=0.0,
    novelty=0.0,
    rehearsal=0.0,
)

# Self-play on a board or with cards. A few moves decide, and a later state shows mostly the reply.
BOARD = SELF_PLAY._replace(
    weight_decay=0.2,
    least_trace=0.0,
    most_trace=0.0,
    prediction=0.0,
    outcome=5.0,
    temperature=0.45,
    action_gap=0.5,
)
