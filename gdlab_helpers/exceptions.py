"""Exceptions raised by the inspector and by the computation of an optimum."""

from gdlab_runtime.exceptions import LabError


class SolverError(LabError):
    """A solver violates the `Solver` protocol or yields an invalid iterate."""


class NoOptimumError(LabError):
    """A model's optimal value cannot be found, or is unreliable."""
