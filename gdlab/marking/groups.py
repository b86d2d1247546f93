"""Groups the equivalent answers to an exercise, so that one decision grades a whole group."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .answer_cache import AnswerCache, AnswerState, GradedAnswer
from .repository import EMPTY_GRADE, ManualGrade, ManualGradeRepository

# The states that prevent a student's grade from being final.
_PENDING_STATES = "unmarked", "review", "held"


@dataclass(frozen=True)
class AnswerGroup:
    state: AnswerState
    is_flagged: bool
    members: list[tuple[GradedAnswer, ManualGrade]]

    @property
    def first_answer(self) -> GradedAnswer:
        return self.members[0][0]


def count_answers(cache: AnswerCache, repository: ManualGradeRepository) -> dict[str, int]:
    """Return the numbers of visible, pending, wrong and flagged answers to the exercise."""
    states = {answer.student_id: state for answer, _, state in _iter_visible(cache, repository)}
    return {
        "total": len(states),
        "pending": sum(state in _PENDING_STATES for state in states.values()),
        "wrong": sum(state == "wrong" for state in states.values()),
        "flagged": len(repository.load_flagged_student_ids() & states.keys()),
    }


def group_answers(cache: AnswerCache, repository: ManualGradeRepository) -> list[AnswerGroup]:
    """Group the visible answers by state, flag, content and manual grade.

    The grade is part of the key, so that a decision never replaces a grade that was not displayed.
    """
    flagged_ids = repository.load_flagged_student_ids()
    groups: defaultdict[tuple, list] = defaultdict(list)
    for answer, grade, state in _iter_visible(cache, repository):
        item_ids = grade.decision.item_ids
        grade_key = grade.points, grade.comment, grade.extra_credit, grade.marker, *item_ids
        previous_text = answer.history.marked_answer if state == "review" else None
        is_flagged = answer.student_id in flagged_ids
        key = state, is_flagged, _get_content_key(answer), grade_key, previous_text
        groups[key].append((answer, grade))
    return [AnswerGroup(state, flag, members) for (state, flag, *_), members in groups.items()]


def _iter_visible(
    cache: AnswerCache, repository: ManualGradeRepository
) -> Iterator[tuple[GradedAnswer, ManualGrade, AnswerState]]:
    """Yield each answer that the page lists, with its manual grade and its state."""
    grades = repository.load_grades()
    for student_id, answers in cache.answers.items():
        answer, grade = answers[repository.exercise.name], grades.get(student_id, EMPTY_GRADE)
        state = answer.get_state(grade)
        if state != "final" or grade.comment or grade.action_id or answer.outcome.hold:
            yield answer, grade, state


def _get_content_key(answer: GradedAnswer) -> tuple:
    outcome = answer.outcome
    if answer.exercise.is_written:
        return outcome.hold, answer.normalized_text, outcome.image_digest
    # Code that returned no values has no `behaviour` hash, so it is grouped by its source.
    return outcome.hold, outcome.status, outcome.mistake or outcome.behaviour or outcome.answer
