"""Runs students' code, in this process or in a worker, under resource limits."""
