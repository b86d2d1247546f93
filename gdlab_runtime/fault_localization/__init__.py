"""Mutation-based fault localization, which needs no access to the solution's code.

`mutations` generates mutants, `evaluator` runs them, and `search` looks for one that passes.
"""
