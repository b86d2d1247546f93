"""Golden tests of the `gdlab_grading` table, against the rows that version 1.2 wrote."""

import json
from dataclasses import fields, replace
from types import SimpleNamespace

from course_archives import extract_course, query_gradebook

from gdlab.course.assignment import Assignment
from gdlab.gradebook import GradebookSession, schemas
from gdlab.gradebook.tables import gradings
from gdlab.gradebook.writer import save_fault_locations, save_grading
from gdlab.results import AnswerOutcome, Hold, SubmissionGrading
from gdlab_runtime.checks.result import Status

SELECT_GRADINGS = "SELECT * FROM gdlab_grading ORDER BY student_id"


def test_saved_gradings_equal_stored_text_of_version_1_2(tmp_path):
    root = extract_course("1.2", tmp_path)
    expected_rows = query_gradebook(root, SELECT_GRADINGS)
    stored_outcomes = {
        student_id: json.loads(text)
        for student_id, text in query_gradebook(
            root, "SELECT student_id, outcomes FROM gdlab_grading"
        )
    }
    stored_keys = {key for row in stored_outcomes.values() for data in row.values() for key in data}
    assert len(stored_keys) == len(fields(AnswerOutcome)), (
        f"the 1.2 archive must use every AnswerOutcome field, but uses {sorted(stored_keys)}"
    )

    assignment = Assignment.open(root)
    with GradebookSession(assignment) as session:
        session.sync_cells(assignment.blank_notebooks)
        columns = (
            gradings.c[name] for name in ("files", "grader", "outcomes", "problems", "notes")
        )
        for student_id, row in session.load_gradings(*columns).items():
            outcomes, locations = {}, {}
            for name, outcome in row.outcomes.items():
                outcomes[name] = replace(outcome, lines=[], lines_claim="")
                if "lines" in stored_outcomes[student_id][name]:
                    locations[name] = SimpleNamespace(
                        lines=outcome.lines, message=outcome.lines_claim
                    )
            grading = SubmissionGrading(
                student_id, row.files, None, outcomes, row.problems, row.notes
            )
            save_grading(session, grading, "")
            save_fault_locations(session, student_id, locations, row.grader)
    assert query_gradebook(root, SELECT_GRADINGS) == expected_rows


def test_outcome_schema_round_trips_lone_surrogates():
    outcomes = {"gd": AnswerOutcome(Status.ERROR, detail="\ud800", hold=Hold("\udcff.ipynb", ""))}
    text = json.dumps(schemas.OUTCOMES.process_bind_param(outcomes, dialect=None))
    assert schemas.OUTCOMES.parse_text(text) == outcomes
