"""Small games on the runtime, each of which needs one feature of the trainer."""

import numpy as np

from tiltyard.game import Agent, AgentGroup, Behavior, BufferSensor, CameraSensor, VectorSensor


def many(kind, count=16, **options):
    return lambda academy: [academy.add(kind(**options)) for _ in range(count)]


class Quiz(Agent):
    """A cue of -1 or 1 is shown once. After `wait` more steps every action must repeat it.

    It comes as a number, as the bright half of an image with this `side`, or as the one marked
    entity among a changing number of others. `blind` hides it. A right answer gets 1.
    """

    def __init__(
        self, continuous=0, branches=0, wait=0, side=0, entities=0, blind=False, name="Quiz"
    ):
        self.wait, self.side, self.entities, self.blind = wait, side, entities, blind
        self.buffer = BufferSensor(entities, 2) if entities else None
        camera = CameraSensor(self.render, width=side, height=side) if side else None
        behavior = Behavior(name, observations=2, continuous=continuous, branches=[2] * branches)
        super().__init__(behavior, sensors=list(filter(None, [camera, self.buffer])))

    def on_episode_begin(self):
        self.cue, self.age = self.academy.rng.choice([-1, 1]), 0

    @property
    def shown(self):
        return 0 if self.age or self.blind else self.cue

    def render(self):
        image = np.zeros((self.side, self.side, 3), np.uint8)
        image[:, : self.side // 2], image[:, self.side // 2 :] = (
            255 * (self.shown == s) for s in (-1, 1)
        )
        return image

    def collect_observations(self, sensor):
        sensor.add(0 if self.side or self.entities else self.shown, self.age == self.wait)
        if self.buffer:
            rng = self.academy.rng
            others = [[rng.choice([-1, 1]), -1] for _ in range(rng.integers(self.entities))]
            for row in rng.permutation([[self.shown, 1], *others]):
                self.buffer.append(row)

    def is_right(self, actions):
        return all(
            (answer > 0) == (self.cue > 0) for answer in np.r_[actions.continuous, actions.discrete]
        )

    def on_action_received(self, actions):
        self.age += 1
        if self.age > self.wait:
            self.add_reward(self.is_right(actions))
            self.end_episode()

    def heuristic(self, actions):
        actions.continuous[:], actions.discrete[:] = 0.6 * self.cue, self.cue > 0


class Projection(Agent):
    """Say whether the observation points the same way as the goal."""

    def __init__(self):
        self.goal = VectorSensor(3, goal=True)
        super().__init__(Behavior("Projection", observations=3, branches=[2]), sensors=[self.goal])

    def collect_observations(self, sensor):
        seen, goal = self.academy.rng.choice([-1.0, 1.0], (2, 3))
        self.answer = seen @ goal > 0
        sensor.add(seen)
        self.goal.add(goal)

    def on_action_received(self, actions):
        self.add_reward(actions.discrete[0] == self.answer)
        self.end_episode()


class Lock(Agent):
    """One of four moves opens each stage, and the others lead back to the start.

    Only opening all gives a reward, of 1. The parameter `open` starts it with some already open.
    """

    STAGES = 8

    def __init__(self):
        behavior = Behavior("Lock", observations=self.STAGES + 1, branches=[4])
        super().__init__(behavior, max_step=2 * self.STAGES)

    def on_episode_begin(self):
        self.stage = int(self.academy.parameters.get("open", 0))

    def collect_observations(self, sensor):
        sensor.add_one_hot(self.stage, self.STAGES + 1)

    def on_action_received(self, actions):
        self.stage = self.stage + 1 if actions.discrete[0] == self.stage * 3 % 4 else 0
        if self.stage == self.STAGES:
            self.add_reward(1)
            self.end_episode()

    def heuristic(self, actions):
        actions.discrete[0] = self.stage * 3 % 4


class Raider(Agent):
    def __init__(self, raid, role):
        super().__init__(Behavior("Raid", observations=4, branches=[2]))
        self.raid, self.role = raid, role

    def collect_observations(self, sensor):
        sensor.add_one_hot(self.role, 3)
        sensor.add(self.raid.breached)

    def on_action_received(self, actions):
        if self.role == 0 and actions.discrete[0]:
            self.add_reward(-0.1)
            self.raid.breached = True


class Raid:
    """The scout may give its life to breach a wall. Then a recruit joins, and the group gets 1.

    The scout is gone by then, so its own rewards only ever tell it not to.
    """

    def __init__(self, academy):
        self.raiders = [academy.add(Raider(self, role)) for role in range(3)]
        self.group = AgentGroup()
        academy.on_reset(self.begin)
        academy.on_post_step(self.step)

    def begin(self):
        self.breached, self.time = False, 0
        self.raiders[2].disable()
        for raider in self.raiders[:2]:
            raider.enable()
            self.group.add(raider)

    def step(self):
        scout, _, recruit = self.raiders
        self.time += 1
        if self.time == 3:
            self.group.add_reward(not scout.enabled)
            self.group.end_episode()
            self.begin()
        elif self.breached and scout.enabled:
            scout.disable()
            recruit.enable()
            self.group.add(recruit)


def raids(academy):
    return [Raid(academy) for _ in range(8)]


class Duelist(Agent):
    """In the first round all actions should repeat the cue, and in a tie-break contradict it."""

    ACTIONS = 8

    def __init__(self, name, team):
        super().__init__(Behavior(name, observations=2, continuous=self.ACTIONS, team=team))
        self.tie_break, self.points = False, 0

    def collect_observations(self, sensor):
        self.cue = self.academy.rng.choice([-1, 1])
        sensor.add(self.cue * (not self.tie_break), self.cue * self.tie_break)

    def on_action_received(self, actions):
        self.points = int(((actions.continuous * self.cue > 0) != self.tie_break).sum())


class Duel:
    """More points win. A tie-break comes only if both have all, as a beginner almost never does."""

    def __init__(self, academy, names):
        self.sides = [academy.add(Duelist(name, team)) for team, name in enumerate(names)]
        academy.on_post_step(self.step)

    def step(self):
        first, second = self.sides
        tied = first.points == second.points == Duelist.ACTIONS and not first.tie_break
        for side, other in [(first, second), (second, first)]:
            side.tie_break = tied
            if not tied:
                side.add_reward((side.points - other.points) / 2)
                side.end_episode()


def duels(names=("Duel", "Duel")):
    return lambda academy: [Duel(academy, names) for _ in range(16)]


class Tightrope(Agent):
    """It must repeat a cue 50 times in a row. One random action ends the episode."""

    def __init__(self):
        super().__init__(Behavior("Walker", observations=1, branches=[2]), max_step=50)

    def collect_observations(self, sensor):
        self.cue = self.academy.rng.integers(2)
        sensor.add(self.cue)

    def on_action_received(self, actions):
        if actions.discrete[0] == self.cue:
            self.add_reward(1)
        else:
            self.end_episode()


class Pointer(Agent):
    """Sees a blue spot and a green one on a floor of tiles, and says where the green one lies."""

    def __init__(self, side):
        self.side = side
        camera = CameraSensor(self.render, width=side, height=side)
        super().__init__(Behavior("Pointer", branches=[4]), sensors=[camera])

    def on_episode_begin(self):
        self.blue, self.green = self.academy.rng.integers(4, self.side - 7, size=(2, 2))

    def render(self):
        y, x = np.indices((self.side, self.side)) // 12
        image = np.dstack([90 + 30 * ((x + y) % 2)] * 3).astype(np.uint8)
        for (top, left), channel in ((self.blue, 2), (self.green, 1)):
            image[top : top + 4, left : left + 4, channel] = 230
        return image

    def on_action_received(self, actions):
        is_below, is_right = self.green > self.blue
        self.add_reward(float(actions.discrete[0] == 2 * is_below + is_right))
        self.end_episode()
