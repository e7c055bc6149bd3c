"""The dungeon of ../shared/games at 400 agent steps a second, the speed of a median Unity scene."""

import dungeon
from real_scenes import slow_down

STEP_S = 0.0025  # for each agent


def make(academy):
    heroes = dungeon.make(academy)
    slow_down(academy, len(heroes) * STEP_S)
    return heroes
