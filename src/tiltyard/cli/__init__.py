"""The command line. `main.py` lists the commands, and each has a module of its own.

A command's module has `add_arguments(parser)` and `execute(arguments)`.
It imports anything heavy inside `execute`, so that `--help` is quick.
"""
