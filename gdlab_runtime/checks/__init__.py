"""Checks. `observe_function` runs an answer, and `evaluate_observation` grades what it recorded."""

from .evaluation import evaluate_observation
from .reference import ExerciseReference
from .runner import observe_function

__all__ = ["ExerciseReference", "evaluate_observation", "observe_function"]
