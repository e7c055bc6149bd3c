"""The runtime for Python games: the Academy, agents, sensors and actuators. It loads no JAX.

To read it, start with `Academy.step` in academy.py, and go on to agent.py and policies.py.
"""

from tiltyard.core.steps import Actions
from tiltyard.game.academy import Academy
from tiltyard.game.actuators import ActionMask, Actuator
from tiltyard.game.agent import Agent
from tiltyard.game.batch import AgentBatch
from tiltyard.game.behavior import Behavior, DecisionRequester
from tiltyard.game.group import AgentGroup
from tiltyard.game.recorder import DemoRecorder
from tiltyard.game.sensors.base import Sensor, StackingSensor
from tiltyard.game.sensors.camera import CameraSensor
from tiltyard.game.sensors.grid import GridSensor
from tiltyard.game.sensors.pymunk_caster import PymunkCaster
from tiltyard.game.sensors.rays import RaySensor
from tiltyard.game.sensors.shapes import Shapes2D
from tiltyard.game.sensors.vector import BufferSensor, VectorSensor

__all__ = [
    "Academy",
    "ActionMask",
    "Actions",
    "Actuator",
    "Agent",
    "AgentBatch",
    "AgentGroup",
    "Behavior",
    "BufferSensor",
    "CameraSensor",
    "DecisionRequester",
    "DemoRecorder",
    "GridSensor",
    "PymunkCaster",
    "RaySensor",
    "Sensor",
    "Shapes2D",
    "StackingSensor",
    "VectorSensor",
]
