"""Exports the grades of one assignment, or of all assignments in a term."""
