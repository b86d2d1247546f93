"""The shell commands and links in README.md and docs/."""

import re
import shlex
from pathlib import Path

import pytest
from conftest import ROOT
from submission_files import run_program

from gdlab.demo.synthetic_class import write_synthetic_download

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_shell_commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def test_documented_instructor_commands_write_documented_files(tmp_path, assignment):
    commands = extract_shell_commands(ROOT / "docs/instructors.md")
    readme_commands = extract_shell_commands(ROOT / "README.md")
    workflow_commands = readme_commands[readme_commands.index(commands[0]) :]
    assert [command for command in workflow_commands if command not in commands] == []

    write_synthetic_download(assignment, 3, tmp_path / "download.zip")
    directory = tmp_path
    for program, *arguments in commands:
        if program == "cd":
            directory /= arguments[0]
        else:
            run_program(program, *arguments, cwd=directory)
    text = (ROOT / "docs/instructors.md").read_text()
    for path in "release/gdlab.zip", "report/index.html", "solutions/gdlab-solutions.zip":
        assert f"`{path}`" in text and (directory / path).is_file()
    assert len((directory / "grades.csv").read_text().splitlines()) == 4
    assert len(list(directory.glob("feedback/*/gdlab/*"))) == 3


def test_demo_grades_class_and_suggests_working_export(tmp_path):
    makefile = (ROOT / "Makefile").read_text()
    for command in extract_shell_commands(ROOT / "README.md"):
        assert command[0] != "make" or f"\n{command[1]}: $(INSTALLED)" in makefile
    output = run_program("gdlab", "demo", cwd=tmp_path).stdout
    assert "is synthetic" in output
    points = [float(score) for score in re.findall(r"Made-up Student \d+ +([\d.]+)", output)]
    assert len(points) == 12 and points[1] == 0 and all(0 < p < points[0] for p in points[2:])
    report, feedback = (line.split(":", 1)[1].strip() for line in output.splitlines()[-2:])
    assert Path(report).name == "index.html" and "Made-up Student" in Path(feedback).read_text()
    export_command = re.search(r"gdlab export --.*", output)[0].split()
    run_program(*export_command, "--provisional", "--output", "filled.csv", cwd=tmp_path / "demo")
    assert (tmp_path / "demo/filled.csv").read_text().count("Made-up Student") == 12


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
