import os
import shutil
from pathlib import Path

import pytest

# Test processes share the cores. This must be set before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def main_source():
    from gdlab.course.source import AssignmentSource

    return AssignmentSource(ROOT / "source/gdlab")


@pytest.fixture(scope="session")
def course_factory(tmp_path_factory):
    """A factory that copies one initialized course, and returns its main assignment."""
    from gdlab.course.assignment import Assignment
    from gdlab.release.new_course import init_course

    original = init_course(tmp_path_factory.mktemp("original")).course.root

    def copy_course(directory=None):
        directory = directory or tmp_path_factory.mktemp("class") / "course"
        return Assignment.open(shutil.copytree(original, directory))

    return copy_course


@pytest.fixture
def assignment(course_factory, tmp_path):
    return course_factory(tmp_path / "course")


@pytest.fixture
def disabled_crash_detection(monkeypatch):
    """Disables the release's crash detection, which runs every affected notebook."""
    monkeypatch.setattr("gdlab.release.build.reject_crashes", lambda assignment, built: None)


@pytest.fixture(scope="session")
def advanced_source():
    from gdlab.course.source import AssignmentSource

    return AssignmentSource(ROOT / "source/gdlab-advanced")


@pytest.fixture(scope="session", params=["main_source", "advanced_source"])
def any_source(request):
    return request.getfixturevalue(request.param)
