"""What the rays of the dungeon cost: each agent by itself, and all in one call.

python benchmarks/rays.py --shared ../shared
"""

import argparse
import timeit

import numpy as np
from public_games import add_shared

from tiltyard.core.user_code import load
from tiltyard.game.driven import DrivenGame
from tiltyard.game.sensors.ray_queue import RayQueue


def microseconds(agents: int) -> tuple[float, float]:
    game = DrivenGame(load("dungeon:make"), seed=0, num_areas=agents)
    game.reset()
    sensors, queue = [hero.sensors[0] for hero in game.made], RayQueue()

    def apart() -> None:
        for sensor in sensors:
            sensor.observe()

    def together() -> None:
        for sensor in sensors:
            sensor._observe_later(queue, np.empty(sensor.shape, np.float32))
        queue.cast()

    first, second = (min(timeit.repeat(f, number=50)) / 50 / agents for f in (apart, together))
    return 1e6 * first, 1e6 * second


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_shared(parser)
    parser.parse_args()
    print("| Agents | Apart, µs for each | Together | Ratio |\n|---|---|---|---|")
    for count in 8, 64:
        one, every = microseconds(count)
        print(f"| {count} | {one:.0f} | {every:.1f} | {one / every:.1f} |")
