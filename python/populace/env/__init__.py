"""Offers any world as an environment for PettingZoo or Gymnasium.

It needs `pip install '.[env]'`.
"""

from populace.env._parallel import Environment
from populace.env._single import GymEnvironment
from populace.env._turns import TurnEnvironment

__all__ = ["Environment", "GymEnvironment", "TurnEnvironment"]
