"""`tiltyard games`."""

import argparse

SUMMARY = "list the built-in games"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.games import GAMES

    print(f"{'Game':<22}{'Solved at':<11}Task")
    for name, game in GAMES.items():
        mark = "" if _trainable(name) else " *"
        print(f"{name + mark:<22}{game.solved:<11g}{game.summary}")
    print(
        "\nTrain one with: tiltyard train --env ball\n"
        "* Needs what this release cannot train. mlagents can, through `tiltyard host`.\n"
        f"Their configurations are in {game.config.parent}"
    )


def _trainable(name: str) -> bool:
    from tiltyard.config.load import load
    from tiltyard.core.errors import ConfigError
    from tiltyard.core.specs import behavior_name
    from tiltyard.game import Academy, loading
    from tiltyard.games import GAMES
    from tiltyard.learn import support

    options = load(GAMES[name].config, {})
    with Academy() as academy:
        academy._join_trainer(seed=0, num_areas=1, messages=b"")  # built, but never stepped
        loading.load(GAMES[name].make)(academy)
        try:
            for key, desk in academy._stepper.policies.trainer_desks.items():
                support.check(key, options.settings_for(behavior_name(key)), desk.spec)
        except ConfigError:
            return False
    return True
