"""The stored format of received.json. The golden file was written by gdlab 1.3."""

import json
import tarfile
from pathlib import Path

import pytest
from minimal_course import create_minimal_course

from gdlab.course.assignment import Assignment
from gdlab.exceptions import CourseError
from gdlab.submissions.extraction import SubmittedFile
from gdlab.submissions.history import get_history_path, load_history, save_history
from gdlab.submissions.storage import compute_files_digest

GOLDEN_PATH = Path(__file__).parent / "golden/received.json"
OLD_COURSES = sorted(Path(__file__).parents[1].glob("upgrade/*.tar.xz"))


@pytest.fixture
def assignment(tmp_path):
    return Assignment.open(create_minimal_course(tmp_path, gdlab=["1_first"]))


def write_and_load_history(assignment, data):
    path = get_history_path(assignment, "7")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return load_history(assignment, "7")


def test_save_history_reproduces_golden_file(assignment):
    history = write_and_load_history(assignment, GOLDEN_PATH.read_bytes())
    assert (history.attempts[2].attachment_id, history.attempts[2].is_late) == (102, True)
    assert history.earlier_notebooks == ["earlier/lab.ipynb"]
    save_history(assignment, "8", history)
    assert get_history_path(assignment, "8").read_bytes() == GOLDEN_PATH.read_bytes()


@pytest.mark.parametrize("path", OLD_COURSES, ids=lambda path: path.name)
def test_load_history_reads_old_course_and_digests_are_unchanged(assignment, path):
    with tarfile.open(path) as archive:
        contents = {
            member.name: archive.extractfile(member).read()
            for member in archive
            if member.isfile() and "/received" in member.name
        }
    history_names = [name for name in contents if name.endswith("/received.json")]
    assert history_names
    for history_name in history_names:
        for attempt in write_and_load_history(assignment, contents[history_name]).attempts:
            prefix = f"{history_name.removesuffix('.json')}/{attempt.digest}/"
            files = {
                name.removeprefix(prefix): SubmittedFile(data, mtime=0)
                for name, data in contents.items()
                if name.startswith(prefix)
            }
            assert compute_files_digest(files) == attempt.digest


@pytest.mark.parametrize(
    "document",
    [[], {}, {"hand_ins": [], "unknown": 1}, {"hand_ins": [{"system": "moodle", "seen": "never"}]}],
)
def test_load_history_rejects_invalid_document(assignment, document):
    with pytest.raises(CourseError, match=r"received\.json is damaged"):
        write_and_load_history(assignment, json.dumps(document).encode())
