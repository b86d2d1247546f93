"""Reads a submitted notebook, matches its cells, and analyses their dependencies."""
