"""The dungeon of ../shared/games at 400 agent steps a second, the speed of a median Unity scene."""

import time

import dungeon

STEP_S = 0.0025  # for each agent


def make(academy):
    heroes = dungeon.make(academy)
    worked_until = time.process_time()

    @academy.on_post_step
    def wait():
        nonlocal worked_until
        time.sleep(max(len(heroes) * STEP_S - (time.process_time() - worked_until), 0))
        worked_until = time.process_time()

    return heroes
