"""Public games that the defaults of `auto` were not chosen on. It needs `outside_games`."""

import gymnasium
from outside_games import minatar, minigrid, register

register(
    {
        "Breakout": lambda: minatar("breakout"),
        "Asterix": lambda: minatar("asterix"),
        "Unlock": lambda: minigrid("MiniGrid-Unlock-v0"),
        "LavaGap": lambda: minigrid("MiniGrid-LavaGapS7-v0"),
        "Swing": lambda: gymnasium.make("Acrobot-v1"),
    }
)
