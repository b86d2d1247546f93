"""The operations behind the marking API. Each holds the course lock, which excludes a regrade."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, update

from ..course.assignment import Assignment
from ..course.course import Course
from ..course.source_files import list_data_files
from ..digest import compute_digest
from ..feedback_files import discard_feedback
from ..gradebook import GradebookSession, marking_tables
from ..gradebook.holds import settle_holds
from ..gradebook.late_penalties import apply_late_penalties
from ..grading.figures import EncodedImage
from ..reports.markup import format_notebook_title
from .actions import MarkingAction, RequestRejectedError, apply_action
from .answer_cache import AnswerCache
from .groups import count_answers, group_answers
from .presentation import QuestionRenderer, format_exercise_title
from .repository import ManualGradeRepository
from .rubric import RubricItem
from .rubric_editing import compute_rubric_edit
from .serialization import JsonObject


class MarkingService:
    """Reads and writes the manual grades of one assignment. Not thread-safe."""

    def __init__(self, assignment: Assignment) -> None:
        self.images: dict[
            str, EncodedImage
        ] = {}  # The images that the page may request, by digest.
        self._load_assignment(assignment)
        with assignment.course.lock(), GradebookSession(assignment) as session:
            marking_tables.create_marking_tables(session.engine)
            self.answer_cache.refresh(session)

    def get_overview(self) -> JsonObject:
        """Return each exercise's title and answer counts, and the outdated submission count."""
        with self._open_session() as session, session.engine.connect() as db:
            questions = [
                {
                    "name": name,
                    "title": format_exercise_title(exercise),
                    "notebookTitle": format_notebook_title(exercise.notebook_name),
                    "written": exercise.is_written,
                    **count_answers(self.answer_cache, self._get_repository(db, name)),
                }
                for name, exercise in self.assignment.source.exercises.items()
            ]
        return {
            "questions": questions,
            "outdatedCount": len(self.answer_cache.outdated_student_ids),
        }

    def get_question(self, exercise_name: str, show_names: bool = False) -> JsonObject:
        """Return the exercise's statement, model answer, rubric and answer groups."""
        with self._open_session() as session, session.engine.connect() as db:
            repository = self._get_repository(db, exercise_name)
            groups = group_answers(self.answer_cache, repository)
            rubric = repository.load_rubric()
            return self._renderer.render_question(repository.exercise, rubric, groups, show_names)

    def apply_actions(self, actions: list[MarkingAction]) -> dict[str, str]:
        """Apply `actions` in order. Return the reason for each rejection, by action id."""
        rejections = {}
        student_ids = {student_id for action in actions for student_id in action.versions}
        with self._open_session(student_ids) as session:
            for action in actions:
                try:
                    with _open_write_transaction(session) as db:
                        apply_action(
                            action, self.answer_cache, self._get_repository(db, action.exercise)
                        )
                        if action.kind in ("mark", "undo"):
                            discard_feedback(self.assignment, action.versions)
                except RequestRejectedError as error:
                    rejections[action.id] = str(error)
                    continue
                # Also runs on a retry: the server may have been killed after recording the action.
                if action.kind == "settle":
                    self._settle_holds(session, action)
            apply_late_penalties(session)
        return rejections

    def edit_rubric_item(
        self,
        exercise_name: str,
        old_item: RubricItem | None,
        new_item: RubricItem | None,
        confirmed_counts: dict[str, int] | None,
    ) -> JsonObject:
        """Replace `old_item` with `new_item`, and recompute the manual grades that use it.

        An edit that changes any grade is applied only if `confirmed_counts` equals the
        "changeCounts" of the response.
        """
        with self._open_session() as session:
            with _open_write_transaction(session) as db:
                repository = self._get_repository(db, exercise_name)
                edit = compute_rubric_edit(repository, old_item, new_item)
                if edit.changed_grades and confirmed_counts != edit.change_counts:
                    return {"applied": False, "changeCounts": edit.change_counts}
                repository.save_rubric(edit.rubric)
                if edit.changed_grades:
                    repository.save_grades(edit.changed_grades)
                    discard_feedback(self.assignment, edit.changed_grades)
            apply_late_penalties(session)
        return {"applied": True, "changeCounts": edit.change_counts}

    def _settle_holds(self, session: GradebookSession, action: MarkingAction) -> None:
        unchanged_student_ids = [
            student_id
            for student_id, (answer_version, _) in action.versions.items()
            if student_id in self.answer_cache.answers
            and self.answer_cache.answers[student_id][action.exercise].version == answer_version
        ]
        settle_holds(self.assignment, unchanged_student_ids, [action.exercise])
        self.answer_cache.refresh(session)

    def _get_repository(self, db: Connection, exercise_name: str) -> ManualGradeRepository:
        if (exercise := self.assignment.source.exercises.get(exercise_name)) is None:
            raise RequestRejectedError(f"The assignment has no exercise {exercise_name!r}.")
        return ManualGradeRepository(db, self.assignment, exercise)

    @contextmanager
    def _open_session(self, recheck_ids: Iterable[str] = ()) -> Iterator[GradebookSession]:
        """Lock the course and refresh the caches. See `AnswerCache.refresh` for `recheck_ids`."""
        course = self.assignment.course
        with course.lock():
            if _compute_cache_key(self.assignment) != self._cache_key:
                self._load_assignment(Assignment(Course(course.coursedir), self.assignment.name))
            with GradebookSession(self.assignment) as session:
                self.answer_cache.refresh(session, recheck_ids)
                yield session

    def _load_assignment(self, assignment: Assignment) -> None:
        self.assignment, self._cache_key = assignment, _compute_cache_key(assignment)
        self.answer_cache = AnswerCache(assignment)
        self._renderer = QuestionRenderer(self.answer_cache, self.images)


@contextmanager
def _open_write_transaction(session: GradebookSession) -> Iterator[Connection]:
    with session.engine.begin() as db:
        # A no-op write acquires SQLite's write lock, the only lock that formgrader respects.
        db.execute(update(marking_tables.formats).values(format=marking_tables.formats.c.format))
        yield db


def _compute_cache_key(assignment: Assignment) -> str:
    """Return a digest of the modification times of the source files and the answer key."""
    paths = [
        *assignment.source_directory.glob("*.ipynb"),
        *assignment.course.answer_key_directory.rglob("*.toml"),
        *list_data_files(assignment.source_directory),
    ]
    return compute_digest(
        [(str(path), path.stat().st_mtime_ns) for path in paths if path.is_file()]
    )
