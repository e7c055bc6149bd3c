"""The settings, and how a file and flags become one checked `RunOptions`.

Start with load.py. The keys are defined in run.py, behavior.py, trainers.py and parameters.py.
"""
