"""Tests that `gdlab --help` imports no large library."""

from submission_files import run_program

PROGRAM = """
import sys
from gdlab.cli import main
main(["--help"], standalone_mode=False)
print(sorted(sys.modules.keys() & {"filelock", "nbgrader", "numpy", "pydantic", "rich"}))
"""


def test_help_imports_no_large_library(tmp_path):
    output = run_program("python", "-c", PROGRAM, cwd=tmp_path).stdout
    assert "Commands:" in output and output.splitlines()[-1] == "[]"
