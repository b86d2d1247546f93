"""Stages a student's work on other assignments, for answers that load it with `my_work`."""

import json
import shutil
from pathlib import Path

from gdlab_runtime.cross_assignment import read_reference_files
from gdlab_runtime.notebook.discovery import find_notebooks
from gdlab_runtime.reference_data import REFERENCE_DATA_PATH

from ..course.assignment import Assignment
from ..digest import compute_digest
from ..release.contents import get_released_reference_directory
from ..roster.identity import IdentityResolver
from ..submissions.files import Submission, compute_submission_digest
from .staging import copy_instructor_files, stage_submission, write_files


class CrossAssignmentResolver:
    """Finds a student's submissions to the assignments other than `assignment`."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._identities = IdentityResolver(assignment.all_assignments)

    def compute_dependency_digest(self, student_id: str) -> str:
        """Return a digest of the student's submissions to the other assignments."""
        other_ids = self._find_other_ids(student_id).items()
        return compute_digest(
            [(other.name, compute_submission_digest(other, key)) for other, key in other_ids]
        )

    def stage_dependencies(self, student_id: str, directory: Path, files: list[Path]) -> set[str]:
        """Copy the student's submissions to other assignments into `directory`.

        Return the names of the `external_exercises` that the student has not answered.
        Notebooks among `files`, the staged submission, take precedence over earlier submissions,
        because the student tested with them.
        """
        missing_names = set(self._assignment.manifest.external_exercises)
        other_ids = self._find_other_ids(student_id)
        temporary_directory = directory / ".other-submissions"
        for other in self._assignment.readable_other_assignments:
            file_lists = [files]
            if other in other_ids:
                submission = Submission(other, other_ids[other])
                file_lists.append(stage_submission(submission, temporary_directory / other.name)[0])
            for rank, paths in enumerate(file_lists):
                versions = find_notebooks(directory, paths, other.manifest).notebooks.values()
                answered = [item for items in versions for item in items if item.answered_names]
                for index, parent in enumerate(sorted({item.path.parent for item in answered})):
                    target = directory / ".lent" / f"{other.name}-{rank}-{index}"
                    _copy_assignment_directory(other, parent, paths, target)
                missing_names.difference_update(*(item.answered_names for item in answered))
        shutil.rmtree(temporary_directory, ignore_errors=True)
        return missing_names

    def _find_other_ids(self, student_id: str) -> dict[Assignment, str]:
        """Return the student's id by assignment, for each other assignment that identifies them."""
        if not (others := self._assignment.other_assignments):
            return {}
        ids = self._identities.find_person(self._assignment, student_id).ids
        return {other: ids[other.name] for other in others if other.name in ids}


def _copy_assignment_directory(
    assignment: Assignment, source: Path, files: list[Path], target: Path
) -> None:
    """Copy the `files` under `source` to `target`, with the released files of `assignment`."""
    contents = {
        path.relative_to(source).as_posix(): path.read_bytes()
        for path in files
        if path.is_relative_to(source)
    }
    contents |= read_reference_files("", get_released_reference_directory(assignment))
    contents[f"{REFERENCE_DATA_PATH}/lab.json"] = json.dumps(assignment.manifest.data).encode()
    write_files(target, contents)
    copy_instructor_files(assignment, target)
