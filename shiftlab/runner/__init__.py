"""Experiments from YAML configs: resumable trials, tables and figures."""

from shiftlab.runner.config import Config
from shiftlab.runner.results import Gap, Results
from shiftlab.runner.run import load, run
from shiftlab.runner.trials import trial_key

__all__ = ["Config", "Gap", "Results", "load", "run", "trial_key"]
