"""The course directory: special characters in its path, its lock, a full disk and group sharing."""

import errno
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from nbgrader.apps import NbGraderAPI
from submission_files import (
    BIN,
    NOTEBOOK_FILENAME,
    get_statuses,
    load_results_by_id,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

from gdlab import cli
from gdlab.cli.assignment_selection import find_assignment
from gdlab.course.assignment import Assignment
from gdlab.course.course import Course
from gdlab.demo.synthetic_class import write_synthetic_download
from gdlab.gradebook import GradebookSession
from gdlab.grading import grade_assignment

SPECIAL_NAME = "why? #1 %41 100% [a-z] * {x} 'it' \"so\" é中 \\ ;&:$x"
DISK_FULL_PATTERN = "No space left|disk is full"  # Linux's and SQLite's ENOSPC messages.
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="requires root for setpriv or mount")


def invoke_gdlab(*arguments):
    return CliRunner().invoke(cli.main, list(map(str, arguments)), catch_exceptions=False)


def submit_solved_notebook(assignment, student_id):
    files = {NOTEBOOK_FILENAME: make_solved_notebook(assignment)}
    write_submission_files(assignment, student_id, files)


def load_status_set(assignment, student_id):
    return set(get_statuses(load_results_by_id(assignment)[student_id]).values())


@pytest.mark.parametrize(
    "name",
    ["a?b", "a%41", "a%", "[a]", "a*", "a\nb", "$HOME", "~", os.fsdecode(b"\xe9?"), SPECIAL_NAME],
)
def test_open_course_uses_own_gradebook_for_any_path(course_factory, tmp_path, name):
    assignment = course_factory(tmp_path / name)
    course = assignment.course
    assert course.coursedir.course_id == "gdlab"  # nbgrader_config.py sets `course_id`.
    with GradebookSession(assignment) as session:
        names = [row.name for row in session.nbgrader.assignments]
    assert names == ["gdlab", "gdlab-advanced"]
    write_submission_files(assignment, "ada", {NOTEBOOK_FILENAME: "{}"})
    main, _advanced = NbGraderAPI(course.coursedir, config=course.config).get_assignments()
    assert (main["max_score"] > 0, main["num_submissions"]) == (True, 1)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.long
def test_commands_succeed_in_path_with_special_characters(tmp_path, monkeypatch):
    root = tmp_path / SPECIAL_NAME / "course"
    assert invoke_gdlab("init", root).exit_code == 0
    monkeypatch.chdir(root)
    assignment = find_assignment()
    download = write_synthetic_download(assignment, 1, root / "moodle.zip")
    assert invoke_gdlab("collect", download).exit_code == 0
    submit_solved_notebook(assignment, "ada")
    run_program("nbgrader", "autograde", "gdlab", "--student", "ada", cwd=root)
    api = NbGraderAPI(assignment.course.coursedir, config=assignment.course.config)
    assert api.autograde("gdlab", "101")["success"]
    for command in ["grade"], ["feedback"], ["report"], ["export", "-o", "grades.json"]:
        assert invoke_gdlab(*command).exit_code == 0
    students = json.loads((root / "grades.json").read_text())["students"]
    statuses = {name: row["exercises"]["gd"]["verdict"] for name, row in students.items()}
    assert statuses == {"101": "right", "ada": "right"}
    run_program("nbgrader", "generate_feedback", "gdlab", "--student", "ada", "--force", cwd=root)
    assert os.listdir(tmp_path) == [SPECIAL_NAME]


def test_open_course_migrates_misplaced_gradebook(assignment, tmp_path):
    with GradebookSession(assignment) as session:
        session.nbgrader.add_student("ada")
    root = assignment.course.root.rename(tmp_path / "what?")
    (root / "gradebook.db").rename(tmp_path / "what")  # gdlab 1.0 truncated the path at the `?`.
    (root / "gradebook.db").touch(0o600)
    with GradebookSession(Assignment.open(root)) as session:
        assert [student.id for student in session.nbgrader.students] == ["ada"]
    assert (root / "gradebook.db").stat().st_mode & 0o777 == 0o600


def is_lock_available(course):
    with (course.root / ".gdlab.lock").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_lock_is_reentrant_across_course_objects(assignment, caplog):
    course = assignment.course
    with course.lock():
        with Course(course.coursedir).lock():
            assert not is_lock_available(course)
        assert not is_lock_available(course)
    assert is_lock_available(course)
    assert "Waiting" not in caplog.text


def start_lock_waiter(course):
    """Start a thread that locks `course`. Return an event that is set once it holds the lock."""
    acquired = threading.Event()

    def acquire_lock():
        with course.lock():
            acquired.set()

    threading.Thread(target=acquire_lock, daemon=True).start()
    return acquired


def test_lock_blocks_other_thread_and_logs_warning(assignment, caplog):
    with assignment.course.lock():
        acquired = start_lock_waiter(assignment.course)
        assert not acquired.wait(0.5)
    assert acquired.wait(30)
    assert caplog.text.count("Waiting for another gdlab command") == 1


def test_lock_is_acquired_after_holder_is_killed(assignment):
    program = """
import fcntl, sys
file = open(".gdlab.lock")
fcntl.flock(file, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, cwd=assignment.course.root, **pipes) as holder:
        assert holder.stdout.readline()
        acquired = start_lock_waiter(assignment.course)
        assert not acquired.wait(0.1)
        holder.kill()
        assert acquired.wait(30)


@pytest.mark.parametrize("error_code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_commands_fail_if_file_system_cannot_lock(assignment, monkeypatch, error_code):
    def raise_lock_error(*arguments):
        raise OSError(error_code, os.strerror(error_code))

    download = write_synthetic_download(assignment, 1, assignment.course.root / "moodle.zip")
    monkeypatch.chdir(assignment.course.root)
    monkeypatch.setattr(fcntl, "flock", raise_lock_error)
    for command in "release", f"collect {download.name}", "grade", "feedback", "report", "export":
        result = invoke_gdlab(*command.split())
        assert result.exit_code == 1 and "cannot lock files" in result.output, command
    assert assignment.list_student_ids() == []


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]).returncode:
        pytest.skip("cannot mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill_disk(disk, free_bytes=0):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - free_bytes))


@requires_root
def test_commands_preserve_files_if_disk_is_full(course_factory, small_disk, tmp_path, monkeypatch):
    assignment = course_factory(small_disk / "course")
    download = write_synthetic_download(assignment, 1, tmp_path / "moodle.zip")
    monkeypatch.chdir(assignment.course.root)
    submit_solved_notebook(assignment, "ada")
    grade_assignment(assignment)
    Path("last term.csv").write_text("existing content")
    Path("link.csv").symlink_to("last term.csv")
    existing_paths = [
        Path("last term.csv"),
        assignment.release_directory.with_suffix(".zip"),
        assignment.release_directory / NOTEBOOK_FILENAME,
    ]
    expected_contents = [path.read_bytes() for path in existing_paths]
    commands = [["release"], ["collect", download], ["grade", "--force"], ["feedback"], ["report"]]
    for command in *commands, ["export", "-o", "link.csv"], ["init", small_disk / "new"]:
        fill_disk(small_disk)
        result = invoke_gdlab(*command)
        assert result.exit_code == 1 and re.search(DISK_FULL_PATTERN, result.output), command
    fill_disk(small_disk, free_bytes=64 * 1024)  # Enough free space for grading to start.
    result = invoke_gdlab("grade", "--force")
    assert result.exit_code == 1 and re.search(DISK_FULL_PATTERN, result.output)
    assert [path.read_bytes() for path in existing_paths] == expected_contents
    assert not list(assignment.course.root.rglob("*.partial"))
    assert load_status_set(assignment, "ada") == {"right"}
    (small_disk / "filler").unlink()
    assert invoke_gdlab("collect", download).exit_code == invoke_gdlab("grade").exit_code == 0
    assert load_status_set(assignment, "101") == {"right"}


@requires_root
def test_grade_stores_no_result_if_temporary_directory_is_full(assignment, small_disk, monkeypatch):
    submit_solved_notebook(assignment, "ada")
    monkeypatch.chdir(assignment.course.root)
    monkeypatch.setattr("tempfile.tempdir", str(small_disk))
    for free_bytes in 0, 8 * 1024:
        fill_disk(small_disk, free_bytes)
        result = invoke_gdlab("grade")
        assert result.exit_code == 1 and "No space left" in result.output
        assert os.listdir(small_disk) == ["filler"]
    assert load_status_set(assignment, "ada") == {"not_graded"}


@requires_root
@pytest.mark.long
def test_groupshared_lets_second_user_run_all_commands(assignment, tmp_path):
    """The second user is root without capabilities: unprivileged, but able to run this Python."""
    root, owner_id, group_id = assignment.course.root, 4001, 4000
    first_user = [f"--reuid={owner_id}", f"--regid={owner_id}", f"--groups={group_id}"]
    first_user += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    first_user += ["env", f"HOME={tmp_path / 'home'}"]
    second_user = [f"--groups={group_id}", "--bounding-set=-all", "--inh-caps=-all"]
    with (root / "nbgrader_config.py").open("a") as config_file:
        config_file.write("c.CourseDirectory.groupshared = True\n")
    submit_solved_notebook(assignment, "ada")
    write_synthetic_download(assignment, 1, root / "first.zip")
    write_synthetic_download(assignment, 2, root / "second.zip")
    subprocess.run(["chown", "-R", f"{owner_id}:{owner_id}", root], check=True)
    os.chown(root, owner_id, group_id)
    (tmp_path / "home").mkdir()
    os.chown(tmp_path / "home", owner_id, owner_id)
    program = """
import sys
from gdlab.cli import main
for command in *sys.argv[1:], "grade --force", "feedback", "report", "export":
    main(command.split(), standalone_mode=False)
"""
    for user_options, initial_commands in (
        (first_user, ["collect first.zip"]),
        (second_user, ["release", "collect second.zip"]),
    ):
        command = ["setpriv", *user_options, BIN / "python", "-c", program, *initial_commands]
        process = subprocess.run(command, cwd=root, capture_output=True, text=True, umask=0o077)
        assert process.returncode == 0, process.stderr
    assert load_status_set(assignment, "ada") == {"right"}
    assert set(load_results_by_id(assignment)) == {"ada", "101", "102"}
    for name in "grading.log", "gradebook.db", "answer_key", "source", "autograded", "report":
        status = (root / name).stat()
        assert (status.st_gid, status.st_mode & 0o067) == (group_id, 0o060), name
