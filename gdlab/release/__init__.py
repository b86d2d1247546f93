"""Builds the student version of an assignment, and the version with its solutions."""
