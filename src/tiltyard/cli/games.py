"""`tiltyard games`: lists the built-in games."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments."""


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.games import GAMES

    print(f"{'Game':<22}{'Solved at':<11}Task")
    for name, game in GAMES.items():
        print(f"{name:<22}{game.solved:<11g}{game.summary}")
    print("\nTrain one with: tiltyard train --env ball")
    print(f"Their configurations are in {game.config.parent}")
