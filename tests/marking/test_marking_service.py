"""Tests the effect of `MarkingService` operations on the gradebook."""

import shutil
import sqlite3
import tarfile
import uuid
from contextlib import closing
from dataclasses import replace

import pytest
from conftest import ROOT
from marking_course import (
    HELD_GD,
    MOMENTUM_QUESTION,
    STEP_QUESTION,
    create_graded_course,
    load_comments,
    load_points,
    submit_answers,
)
from submission_files import load_results_by_id

from gdlab.course.assignment import Assignment
from gdlab.exceptions import CourseError
from gdlab.gradebook import GradebookSession
from gdlab.grading import grade_assignment
from gdlab.marking.actions import MarkingAction
from gdlab.marking.rubric import MarkingDecision, RubricItem
from gdlab.marking.serialization import from_json
from gdlab.marking.service import MarkingService
from gdlab.reports.feedback import write_feedback


@pytest.fixture(scope="module")
def graded_assignment(course_factory):
    return create_graded_course(course_factory())


@pytest.fixture
def service(graded_assignment, tmp_path):
    return MarkingService(
        Assignment.open(shutil.copytree(graded_assignment.course.root, tmp_path / "course"))
    )


def find_group(service, exercise_name, student_id, show_names=False):
    groups = service.get_question(exercise_name, show_names)["groups"]
    return next(group for group in groups if student_id in list_student_ids(group))


def list_student_ids(group):
    return [member["id"] for member in group["members"]]


def make_action(service, exercise_name, student_id, points=None, kind="mark", **decision):
    """Return a `MarkingAction` on the answer group that contains `student_id`.

    `points` is also the decision's explicit score, unless `decision` has `item_ids`.
    """
    versions = {
        member["id"]: member["seen"]
        for member in find_group(service, exercise_name, student_id)["members"]
    }
    decision = MarkingDecision(**{"points": None if "item_ids" in decision else points} | decision)
    return MarkingAction(uuid.uuid4().hex, kind, exercise_name, "ta", versions, decision, points)


def apply_new_action(service, *arguments, **options):
    applied_action = make_action(service, *arguments, **options)
    assert service.apply_actions([applied_action]) == {}
    return applied_action


def make_undo_action(service, applied_action):
    return replace(
        make_action(
            service, applied_action.exercise, next(iter(applied_action.versions)), kind="undo"
        ),
        undone_action_id=applied_action.id,
    )


def get_rubric_item(service, exercise_name, item_number):
    item_json = service.get_question(exercise_name)["rubric"][item_number - 1]
    return from_json(RubricItem, {key: value for key, value in item_json.items() if key != "html"})


def set_formgrader_score(service, exercise_name, student_id, score):
    with GradebookSession(service.assignment) as session:
        notebook_name = service.assignment.source.exercises[exercise_name].notebook_name
        grade = session.nbgrader.find_grade(
            exercise_name, notebook_name, service.assignment.name, student_id
        )
        before = grade.manual_score, grade.needs_manual_grade
        grade.manual_score, grade.needs_manual_grade = score, False
        session.nbgrader.db.commit()
    return before


def test_edit_rubric_item_updates_dependent_grades_and_feedback_omits_item_text(service):
    apply_new_action(service, STEP_QUESTION, "ada", 0.5, item_ids=["guide-1"], note="Well put.")
    apply_new_action(service, STEP_QUESTION, "cat", 0.5, item_ids=["guide-2"])
    apply_new_action(service, STEP_QUESTION, "dan", 0.7)
    apply_new_action(service, STEP_QUESTION, "eve", 0)
    stale_action = make_action(service, STEP_QUESTION, "dan", 0.5, item_ids=["guide-2"])
    page = write_feedback(service.assignment).pages["bob"]
    old_item = get_rubric_item(service, STEP_QUESTION, 2)
    new_item = replace(old_item, points=0.25, comment="Name the rate.")

    response = service.edit_rubric_item(STEP_QUESTION, old_item, new_item, confirmed_counts=None)
    assert response == {"applied": False, "changeCounts": {"points": 1, "comments": 3}}
    assert load_points(service.assignment, STEP_QUESTION)["cat"] == 0.5 and page.exists()
    assert service.edit_rubric_item(STEP_QUESTION, old_item, new_item, response["changeCounts"])[
        "applied"
    ]
    assert not page.exists()
    assert "rubric's points changed" in service.apply_actions([stale_action])[stale_action.id]
    assert load_points(service.assignment, STEP_QUESTION) == {
        "ada": 0.5,
        "bob": 0.5,
        "cat": 0.25,
        "dan": 0.7,
        "eve": 0,
    }
    assert load_comments(service.assignment, STEP_QUESTION) == {
        **dict.fromkeys(["ada", "bob"], "Name the rate.\n\nWell put."),
        **{"cat": "", "dan": "", "eve": "Name the rate."},
    }
    feedback = write_feedback(service.assignment).pages["bob"].read_text()
    assert "Name the rate." in feedback and old_item.text[:30] not in feedback
    with pytest.raises(CourseError, match="changed this rubric line"):
        service.edit_rubric_item(STEP_QUESTION, old_item, new_item, None)
    with pytest.raises(CourseError, match="ticked in 1 mark"):
        service.edit_rubric_item(STEP_QUESTION, new_item, None, None)


def test_service_and_formgrader_share_manual_grades(service):
    apply_new_action(service, STEP_QUESTION, "ada", 0.5, item_ids=["guide-1"])
    stale_action = make_action(service, STEP_QUESTION, "ada", 0)
    assert set_formgrader_score(service, STEP_QUESTION, "bob", 0.9) == (0.5, False)
    assert "it now has 0.9" in service.apply_actions([stale_action])[stale_action.id]
    assert [
        find_group(service, STEP_QUESTION, student_id)["mark"]["marker"]
        for student_id in ("ada", "bob")
    ] == ["ta", ""]
    old_item = get_rubric_item(service, STEP_QUESTION, 1)
    service.edit_rubric_item(
        STEP_QUESTION, old_item, replace(old_item, points=0.25), {"points": 1, "comments": 0}
    )
    assert [
        load_points(service.assignment, STEP_QUESTION)[student_id] for student_id in ("ada", "bob")
    ] == [0.25, 0.9]


def test_apply_actions_is_idempotent_and_rejects_out_of_range_points(service):
    first = apply_new_action(service, STEP_QUESTION, "dan", 1)
    apply_new_action(service, STEP_QUESTION, "dan", 0.5)
    invalid_actions = [
        make_action(service, STEP_QUESTION, "dan", value) for value in (1.01, -0.1, float("nan"))
    ]
    rejections = service.apply_actions([first, *invalid_actions])
    assert rejections == {
        action.id: "The points must be from 0 to 1." for action in invalid_actions
    }
    assert load_points(service.assignment, STEP_QUESTION)["dan"] == 0.5


def test_apply_actions_grades_wrong_code_by_group_and_settles_held_code(service):
    wrong_group = find_group(service, "gd", "ada")
    assert list_student_ids(wrong_group) == ["ada", "bob"] and wrong_group["state"] == "wrong"
    assert "a_missing_package" in find_group(service, "gd", "cat")["hold"]
    assert load_points(service.assignment, "gd")["cat"] is None
    apply_new_action(service, "gd", "ada", 1.5, note="Mind the sign.")
    apply_new_action(service, "gd", "cat", kind="settle")
    max_points = service.assignment.source.exercises["gd"].points
    assert load_points(service.assignment, "gd") == {
        "ada": 1.5,
        "bob": 1.5,
        "cat": 0,
        "dan": max_points,
        "eve": max_points,
    }
    assert load_comments(service.assignment, "gd")["bob"] == "Mind the sign."


def test_changed_answer_rejects_stale_action_and_enters_review(service):
    set_formgrader_score(service, STEP_QUESTION, "eve", 0.5)
    stale_action = make_action(service, STEP_QUESTION, "eve", 1)
    submit_answers(service.assignment, "eve", **{STEP_QUESTION: "A second try."})
    assert "Run `gdlab grade`" in service.apply_actions([stale_action])[stale_action.id]
    assert service.get_overview()["outdatedCount"] == 1
    grade_assignment(service.assignment)
    submit_answers(service.assignment, "eve", **{STEP_QUESTION: "A third try."})
    grade_assignment(service.assignment)
    assert "changed after it was shown" in service.apply_actions([stale_action])[stale_action.id]
    review = find_group(service, STEP_QUESTION, "eve")
    assert review["state"] == "review" and "Both ends" in review["previousHtml"]
    assert review["members"][0]["text"] == "A third try."
    applied_action = apply_new_action(service, STEP_QUESTION, "eve", 1)
    assert load_points(service.assignment, STEP_QUESTION)["eve"] == 1
    assert service.apply_actions([make_undo_action(service, applied_action)]) == {}
    assert load_results_by_id(service.assignment)["eve"].exercises[STEP_QUESTION].awaits_marking
    assert find_group(service, STEP_QUESTION, "eve")["mark"]["points"] == 0.5


def test_partial_credit_enters_review_when_autograder_awards_more(service):
    submit_answers(service.assignment, "cat", gd=HELD_GD.replace("w + step", "w - step"))
    grade_assignment(service.assignment)
    apply_new_action(service, "gd", "cat", 0.5)
    (service.assignment.get_submission_directory("cat") / "a_missing_package.py").write_text("")
    grade_assignment(service.assignment)
    review = find_group(service, "gd", "cat")
    assert (review["state"], review["resultLabel"]) == ("review", "right")
    assert load_points(service.assignment, "gd")["cat"] is None


def test_get_question_redacts_names_by_default(service):
    assert "Quux" not in str(service.get_question(MOMENTUM_QUESTION))
    (member,) = find_group(service, MOMENTUM_QUESTION, "ada", show_names=True)["members"]
    assert (member["name"], member["text"]) == ("Zelda Quux", "It rings. Zelda Quux")


def dump_gradebook(assignment):
    with closing(sqlite3.connect(assignment.course.root / "gradebook.db")) as db:
        return set(db.iterdump())


def test_service_adds_marking_tables_to_old_gradebook_without_data_loss(tmp_path):
    with tarfile.open(ROOT / "tests/upgrade/course-1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assignment = Assignment.open(tmp_path / "course")
    load_results_by_id(assignment)
    before = dump_gradebook(assignment)
    service = MarkingService(assignment)
    assert before < (migrated := dump_gradebook(assignment))
    assert len(service.get_question(STEP_QUESTION)["rubric"]) == 2
    old_grade = find_group(service, "gd", "106")["mark"]
    assert (old_grade["points"], old_grade["extra_credit"]) == (0.5, 0.25)
    is_pending = [
        exercise.awaits_marking or exercise.is_held
        for result in load_results_by_id(assignment).values()
        for exercise in result.exercises.values()
    ]
    assert sum(question["pending"] for question in service.get_overview()["questions"]) == sum(
        is_pending
    )
    assert dump_gradebook(assignment) == migrated, "a read-only request modified the gradebook"
    apply_new_action(service, "gd", "106", 1.25)
    assert load_points(assignment, "gd")["106"] == 1.5

    with closing(sqlite3.connect(assignment.course.root / "gradebook.db")) as db, db:
        db.execute("UPDATE gdlab_marking_format SET format = format + 1")
    with pytest.raises(CourseError, match="newer gdlab"):
        MarkingService(assignment)
