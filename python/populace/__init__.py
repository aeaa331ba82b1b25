"""Run societies of language-model agents, and study their tables.

>>> town = populace.run("town", agents=300, ticks=365, mind="rules")
>>> town.plot.metrics()
"""

from importlib import metadata as _metadata

from populace._binary import BadInput, PopulaceError
from populace._calibration import Calibration, calibrate
from populace._cluster import Ray
from populace._experiment import Experiment, experiment
from populace._experiment_plots import ExperimentPlots
from populace._export import export
from populace._run import Run, open, run
from populace._run_plots import Plots

__all__ = [
    "BadInput",
    "Calibration",
    "Experiment",
    "ExperimentPlots",
    "Plots",
    "PopulaceError",
    "Ray",
    "Run",
    "calibrate",
    "experiment",
    "export",
    "open",
    "run",
]

try:
    __version__ = _metadata.version("populace")
except _metadata.PackageNotFoundError:
    # The package is used from a checkout, and is not installed.
    __version__ = "unknown"
