"""The kinds of value that `--env` takes. Nothing outside this package interprets that value.

To add a scheme, subclass `base.PythonScheme` in a new file, and add the class to `SCHEMES`.
"""

from tiltyard.envs.schemes import base, gym, pettingzoo, python, unity

SCHEMES: list[type[base.Scheme]] = [
    unity.Editor,
    python.BuiltIn,
    gym.Gym,
    pettingzoo.PettingZoo,
    python.UserCode,  # after the schemes with a prefix, because `a:b` also names a function
    unity.Build,  # matches any name
]


def parse(name: str | None) -> base.Scheme:
    """The value of `--env`, as an instance of the first scheme that matches it."""
    name = name or ""
    return next(scheme(name) for scheme in SCHEMES if scheme.matches(name))
