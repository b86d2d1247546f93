"""Grades one submission, and writes its notebooks to `autograded/`."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from gdlab_runtime.cross_assignment import (
    collect_student_code,
    find_requested_answers,
    is_bundled_dependency,
)
from gdlab_runtime.execution.protocol import MB, ResourceLimits
from gdlab_runtime.manifest import AssignmentManifest
from gdlab_runtime.notebook.cell_matching import SubmittedNotebook
from gdlab_runtime.notebook.dependencies import DependencyGraph
from gdlab_runtime.notebook.discovery import (
    find_matching_assignments,
    find_notebooks,
    match_notebook_name,
)
from gdlab_runtime.scoring import GradingContext

from ..course.assignment import EXCHANGE_FILENAMES, Assignment
from ..filesystem.writing import write_atomically
from ..results import AnswerOutcome, Hold, SubmissionGrading
from ..sandbox.client import Sandbox
from ..sandbox.supervisor import SandboxSupervisor
from ..submissions.files import Submission
from . import holds
from .autograded import AutogradedNotebookBuilder
from .cross_assignment import CrossAssignmentResolver
from .fault_localization import FailedAnswer
from .image_files import attach_image_files
from .notebook import GradedNotebook, grade_notebook
from .staging import copy_instructor_files, stage_submission


@dataclass(frozen=True)
class _SubmissionContents:
    """The data that grading reads from the working directory before student code runs in it."""

    versions: dict[str, list[SubmittedNotebook]]  # Keyed by notebook name.
    unreadable_files: dict[str, Hold]  # The hold for each unreadable file, by filename.
    no_notebook_hold: Hold | None  # Set if there are files, but none can be a notebook.
    receipts: holds.ReceiptSummary
    has_cross_assignment_dependency: bool
    missing_dependencies: set[str]  # Exercises of other assignments with no submitted answer.
    notes: list[str]


def grade_submission(
    assignment: Assignment,
    sandbox: Sandbox,
    resolver: CrossAssignmentResolver,
    student_id: str,
    digest: str,
) -> tuple[SubmissionGrading, list[FailedAnswer]]:
    """Return the grading of the submission with `digest`, and the answers to search for faults."""
    submission, limits = Submission(assignment, student_id), get_resource_limits(assignment)
    answer_key, manifest = assignment.answer_key, assignment.manifest
    notebooks = {}
    with (
        tempfile.TemporaryDirectory(
            dir=sandbox.scratch_directory, ignore_cleanup_errors=True
        ) as directory,
        SandboxSupervisor(sandbox, Path(directory), limits) as supervisor,
    ):
        contents = _load_submission(assignment, resolver, student_id, submission, Path(directory))
        context = GradingContext(
            supervisor,
            answer_key.get_hidden_cases,
            answer_key.evaluate_observation,
            limits.timeout_seconds,
        )
        for name, versions in contents.versions.items():
            file_hold = _find_file_hold(contents, manifest, name)
            notebooks[name] = grade_notebook(
                manifest.notebooks[name], versions, context, contents.receipts, file_hold
            )
    outcomes: dict[str, AnswerOutcome] = {}
    notes, failed_answers = list(contents.notes), []
    for graded in notebooks.values():
        if contents.missing_dependencies:
            _add_dependency_holds(graded, manifest, contents.missing_dependencies)
        outcomes |= graded.outcomes
        notes += graded.notes
        failed_answers += [item for item in graded.failed_answers if not outcomes[item.name].hold]
    used_holds = {outcome.hold for outcome in outcomes.values()}
    file_holds = contents.unreadable_files.values()
    problems = [f"{hold.cause} (not used)" for hold in file_holds if hold not in used_holds]
    try:
        timestamp = submission.read_timestamp()
    except ValueError:
        timestamp = None
        problems.append("timestamp.txt contains no valid date, so no late penalty was applied")
    _write_autograded_notebooks(assignment, student_id, notebooks, submission)
    notes, has_dependency = list(dict.fromkeys(notes)), contents.has_cross_assignment_dependency
    return (
        SubmissionGrading(student_id, digest, timestamp, outcomes, problems, notes, has_dependency),
        failed_answers,
    )


def get_resource_limits(assignment: Assignment) -> ResourceLimits:
    limits = assignment.course.limits
    return ResourceLimits(limits.cpu_seconds, limits.memory_mb, limits.output_mb)


def _load_submission(
    assignment: Assignment,
    resolver: CrossAssignmentResolver,
    student_id: str,
    submission: Submission,
    directory: Path,
) -> _SubmissionContents:
    """Stage `submission` and its dependencies in `directory`, and read its notebooks."""
    files, unreadable = stage_submission(submission, directory)
    manifest = assignment.manifest
    student_files = [
        path for path in files if not is_bundled_dependency(path.relative_to(directory), manifest)
    ]
    discovered = find_notebooks(directory, student_files, manifest)
    unreadable |= discovered.unreadable
    notebooks = [notebook for versions in discovered.notebooks.values() for notebook in versions]
    has_dependency = bool(
        manifest.external_exercises
        and find_requested_answers(collect_student_code(notebooks, student_files), manifest)
    )
    missing = resolver.stage_dependencies(student_id, directory, files) if has_dependency else set()
    notes = []
    for name in discovered.unrelated:
        other_manifests = [other.manifest for other in assignment.readable_other_assignments]
        if not find_matching_assignments(directory / name, other_manifests):
            notes.append(f"{name} is no part of this lab")
    for notebook in notebooks:
        notes += attach_image_files(notebook, files, assignment.course.limits.output_mb * MB)
    for parent in {notebook.path.parent for notebook in notebooks}:
        copy_instructor_files(assignment, parent)
    return _SubmissionContents(
        {name: discovered.notebooks[name] for name in manifest.notebooks},
        {name: holds.make_unreadable_file_hold(name, unreadable[name]) for name in unreadable},
        None if unreadable or notebooks else _find_no_notebook_hold(submission),
        holds.read_receipts(files),
        has_dependency,
        missing,
        notes,
    )


def _find_no_notebook_hold(submission: Submission) -> Hold | None:
    """Return the hold for a `submission` without notebooks, or None if it is empty."""
    paths = [path for path in submission.files if path.name not in EXCHANGE_FILENAMES]
    filenames = [submission.get_relative_name(path) for path in paths]
    return holds.make_no_notebook_hold(filenames) if filenames else None


def _find_file_hold(
    contents: _SubmissionContents, manifest: AssignmentManifest, notebook_name: str
) -> Hold | None:
    """Return the hold for a file that may be the notebook `notebook_name` but was not read."""
    # A file whose name matches no notebook name could be any notebook of the assignment.
    for expected_match in notebook_name, None:
        for filename, hold in contents.unreadable_files.items():
            if match_notebook_name(filename, manifest) == expected_match:
                return hold
    return contents.no_notebook_hold


def _add_dependency_holds(
    graded: GradedNotebook, manifest: AssignmentManifest, missing_names: set[str]
) -> None:
    """Hold each failed answer that loads one of `missing_names` from another assignment."""
    graph = DependencyGraph(graded.notebook)
    for name in graded.notebook.manifest.function_names:
        outcome, statements = graded.outcomes[name], graph.find_dependencies(name).statements
        code = "\n".join(located.statement.source for located in statements)
        missing = [item for item in find_requested_answers(code, manifest) if item in missing_names]
        if missing and not outcome.is_right:
            assignment_name = manifest.external_exercises[missing[0]].assignment_name
            hold = holds.make_missing_dependency_hold(missing[0], assignment_name)
            graded.outcomes[name] = replace(outcome, hold=hold)


def _write_autograded_notebooks(
    assignment: Assignment,
    student_id: str,
    notebooks: dict[str, GradedNotebook],
    submission: Submission,
) -> None:
    """Replace the student's autograded files with `notebooks` and the exchange's metadata."""
    directory = assignment.course.autograded_directory / student_id / assignment.name
    for name, graded in notebooks.items():
        builder = AutogradedNotebookBuilder(graded, assignment.course.limits.output_mb * MB)
        notebook = builder.build_notebook(assignment.blank_notebooks[name])
        text = json.dumps(notebook, separators=(",", ":"))
        write_atomically(directory / f"{name}.ipynb", text.encode())
    filenames = {f"{name}.ipynb" for name in notebooks}
    for path in directory.iterdir():
        if path.name not in filenames and path.is_file():
            path.unlink()
    for name in EXCHANGE_FILENAMES:
        if submission.directory / name in submission.files:
            write_atomically(directory / name, (submission.directory / name).read_bytes())
