"""Automatic grading: finds each student's notebooks, runs them and stores the outcomes."""

from .batch import GradingSummary, grade_assignment, open_sandbox

__all__ = ["GradingSummary", "grade_assignment", "open_sandbox"]
