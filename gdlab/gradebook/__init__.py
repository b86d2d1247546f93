"""Access to nbgrader's gradebook, and to the tables that gdlab adds to it."""

from .reader import load_results
from .session import GradebookSession, load_student_ids

__all__ = ["GradebookSession", "load_results", "load_student_ids"]
