"""Tiny games whose best return is known."""

import numpy as np

from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Report, Steps

KEY = "Task?team=0"


class Echo:
    """Show a cue of -1 or 1; the agent must repeat it with every one of its actions.

    The reward, 1 if all are right and else 0, comes `delay` decisions later. With `trap`, each
    branch has a third choice that is masked, and taking it raises.
    """

    def __init__(self, seed, continuous=0, branches=0, delay=0, offset=0.0, scale=1.0, trap=False):
        self.rng, self.n = np.random.default_rng(seed), 16
        self.delay, self.offset, self.scale, self.trap = delay, offset, scale, trap
        actions = ActionSpec(continuous, (2 + trap,) * branches)
        self.spec = BehaviorSpec((ObservationSpec((3,), "cue"),), actions)

    def reset(self):
        self.cue, self.age = self.rng.choice([-1.0, 1.0], (self.n, 1)), 0
        self.right = np.zeros(self.n, np.float32)
        return Report({KEY: self.spec}, {KEY: self.steps(0 * self.right)})

    def step(self, actions):
        continuous, discrete = actions[KEY]
        assert (discrete < 2).all(), "a masked action was taken"
        assert (np.abs(continuous) <= 1).all()
        if self.age == 0:
            answers = np.c_[continuous > 0, discrete]
            self.right = (answers == (self.cue > 0)).all(axis=1).astype(np.float32)
        self.age += 1
        if self.age <= self.delay:
            return Report({KEY: self.spec}, {KEY: self.steps(0 * self.right)})
        ended = self.steps(self.right)
        report = self.reset()
        report.terminals[KEY] = ended
        return report

    def deliver(self, messages):
        pass

    def close(self):
        pass

    def steps(self, reward):
        cue = self.offset + self.scale * self.cue * (self.age == 0)
        obs = np.c_[cue, np.full(self.n, self.age / 4), np.ones(self.n)].astype(np.float32)
        steps = Steps.plain(self.spec, np.arange(self.n), (obs,), reward, np.zeros(self.n, bool))
        if self.trap:
            steps.action_mask[:, 2::3] = False
        return steps


def play(game, session, episodes=20, prefix=""):
    """The mean return of an ONNX model, by onnxruntime alone."""
    outputs = {output.name for output in session.get_outputs()}
    inputs = {given.name for given in session.get_inputs()}
    report, returns, running = game.reset(), [], 0
    (key,) = report.decisions
    while len(returns) < episodes * len(report.decisions[key].agent):
        steps = report.decisions[key]
        feed = {"obs_0": steps.obs[0], "action_masks": steps.action_mask.astype(np.float32)}
        feed = {name: value for name, value in feed.items() if name in inputs}
        parts = [
            session.run([name], feed)[0]
            if name in outputs
            else np.zeros((len(steps.agent), 0), int)
            for name in (f"{prefix}continuous_actions", f"{prefix}discrete_actions")
        ]
        report = game.step({key: Actions(*parts)})
        running = running + report.decisions[key].reward.astype(float)
        if ended := report.terminals.get(key):
            returns += (running[ended.agent] + ended.reward).tolist()
            running[ended.agent] = 0
    return np.mean(returns)
