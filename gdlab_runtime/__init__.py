"""Checks, scoring and packaging of notebooks, for any subject."""
