"""Renders an exercise and its answer groups as JSON. All HTML is sanitized by `reports.markup`."""

import json
import re
from functools import cached_property

from markupsafe import Markup

from ..course.source import Cell, Exercise
from ..digest import compute_digest
from ..grading.figures import (
    CaptionedImage,
    EncodedImage,
    build_figures,
    extract_image,
    read_stored_figures,
    replace_images_with_labels,
)
from ..reports.markup import STATE_LABELS, label_images, render_code, render_markdown, render_text
from .answer_cache import AnswerCache, GradedAnswer
from .groups import AnswerGroup
from .guides import parse_guide
from .repository import EMPTY_GRADE
from .rubric import Rubric
from .serialization import JsonObject, to_json
from .similarity import compare_answers, normalize_text

_WORD = re.compile(r"[^\W_]+")
_FIGURE_HTML = Markup("<figure><figcaption>{}</figcaption>{}</figure>")


def format_exercise_title(exercise: Exercise) -> str:
    topic = exercise.name.removeprefix("question-")
    return f"question {topic.upper()}" if exercise.is_written and len(topic) == 1 else topic


class QuestionRenderer:
    """Builds the response of `api/question`, and adds each referenced image to `images`."""

    def __init__(self, cache: AnswerCache, images: dict[str, EncodedImage]) -> None:
        self._cache = cache
        self._assignment = cache.assignment
        self._images = images
        self._rendered_answers: dict[tuple, JsonObject] = {}

    def render_question(
        self, exercise: Exercise, rubric: Rubric, groups: list[AnswerGroup], show_names: bool
    ) -> JsonObject:
        cells = self._assignment.source.notebooks[exercise.notebook_name].content["cells"]
        position = next(index for index, cell in enumerate(cells) if cell["id"] == exercise.name)
        statement = next(filter(_is_statement, reversed(cells[:position])), None)
        has_guide_changed = rubric.guide != exercise.marking_guide
        _, remarks = parse_guide(exercise.marking_guide, exercise.points)
        model_answer = render_code(exercise.solution)
        if exercise.is_written:
            model_answer = self._render_cell(exercise.solution, cells[position])
        return {
            "name": exercise.name,
            "written": exercise.is_written,
            "maxPoints": exercise.points,
            "statement": self._render_cell(statement["source"], statement) if statement else "",
            "modelAnswer": model_answer,
            "remarks": render_markdown(exercise.marking_guide if has_guide_changed else remarks),
            "guideChanged": has_guide_changed,
            "rubric": [
                to_json(item) | {"html": render_markdown(item.text)} for item in rubric.items
            ],
            "groups": self._render_groups(exercise, groups, show_names),
        }

    def _render_groups(
        self, exercise: Exercise, groups: list[AnswerGroup], show_names: bool
    ) -> list[JsonObject]:
        """Render `groups`, sorted by size for code and by similarity for written answers."""
        ranks = {student_id: rank for rank, student_id in enumerate(self._cache.answers)}
        if not exercise.is_written:
            groups = sorted(groups, key=lambda group: -len(group.members))
            return [self._render_group(group, ranks, show_names) for group in groups]
        texts = tuple(sorted({group.first_answer.normalized_text for group in groups}))
        similarities = compare_answers(texts, normalize_text(exercise.solution))
        pairs = [(group, similarities[group.first_answer.normalized_text]) for group in groups]
        return [
            self._render_group(group, ranks, show_names)
            | {"nearModel": similarity.is_near_model, "nearClassmate": similarity.is_near_classmate}
            for group, similarity in sorted(pairs, key=lambda pair: pair[1].sort_index)
        ]

    def _render_group(
        self, group: AnswerGroup, ranks: dict[str, int], show_names: bool
    ) -> JsonObject:
        first_answer, first_grade = group.members[0]
        outcome, exercise = first_answer.outcome, first_answer.exercise

        def redact(text: str) -> str:
            return text if show_names else self._redact_name(text, first_answer.student_id)

        response: JsonObject = {
            "state": group.state,
            "stateUnmarked": first_answer.get_state(EMPTY_GRADE),
            "flagged": group.is_flagged,
            "mark": to_json(first_grade),
            "autoPoints": outcome.get_points(exercise.points),
            "members": [
                {
                    "id": answer.student_id,
                    "name": self._cache.student_names[answer.student_id] if show_names else "",
                    "rank": ranks[answer.student_id],
                    "seen": [answer.version, grade.version],
                    **self._render_answer(answer, show_names),
                }
                for answer, grade in group.members
            ],
        }
        if not exercise.is_written:
            response["resultLabel"] = outcome.mistake or STATE_LABELS[outcome.status][1]
            response["message"] = render_text(redact(outcome.message))
        if outcome.hold:
            response["hold"] = render_text(redact(f"{outcome.hold.cause}. {outcome.hold.remedy}."))
        previous_text = first_answer.history.marked_answer
        if group.state == "review" and previous_text is not None:
            response["sameText"] = previous_text == outcome.answer
            if exercise.is_written:
                response["previousHtml"] = render_markdown(label_images(redact(previous_text)))
            else:
                response["previousHtml"] = render_code(redact(previous_text))
        return response

    def _render_answer(self, answer: GradedAnswer, show_names: bool) -> JsonObject:
        outcome, exercise = answer.outcome, answer.exercise
        key = answer.student_id, exercise.name, answer.version, show_names, *outcome.lines
        if key not in self._rendered_answers:
            text, image_urls = replace_images_with_labels(outcome.answer)
            text = text if exercise.is_written else outcome.answer
            text = text if show_names else self._redact_name(text, answer.student_id)
            if not exercise.is_written:
                html = render_code(text, outcome.lines)
            elif outcome.image_digest or image_urls:
                html = render_markdown(text) + self._render_figures(self._load_figures(answer))
            else:
                html = render_markdown(text)
            self._rendered_answers[key] = {"html": html, "text": text}
        return self._rendered_answers[key]

    def _load_figures(self, answer: GradedAnswer) -> list[CaptionedImage]:
        """Return the figures of `answer` from the student's autograded notebook."""
        assignment, exercise = self._assignment, answer.exercise
        directory = assignment.course.autograded_directory / answer.student_id / assignment.name
        path = directory / f"{exercise.notebook_name}.ipynb"
        if not path.is_file():
            return [CaptionedImage("Its pictures are missing from autograded/. Run `gdlab grade`.")]
        cells = json.loads(path.read_bytes())["cells"]
        answer_cells = (cell for cell in cells if cell["id"] == exercise.name)
        return next(map(read_stored_figures, answer_cells), [])

    def _render_cell(self, markdown: str, source_cell: Cell) -> Markup:
        """Render the instructor's `markdown` with the images attached to `source_cell`."""
        text, image_urls = replace_images_with_labels(markdown)
        attachments = [
            (f"attachment:{name}", image)
            for name, mime_bundle in source_cell.get("attachments", {}).items()
            if (image := extract_image(mime_bundle))
        ]
        return render_markdown(text) + self._render_figures(build_figures(image_urls, attachments))

    def _render_figures(self, figures: list[CaptionedImage]) -> Markup:
        html = Markup()
        for figure in figures:
            image_tag = Markup()
            if figure.image:
                digest = compute_digest(figure.image.uri)
                self._images[digest] = figure.image
                image_tag = Markup('<img src="image/{}" alt="{}">').format(digest, figure.caption)
            html += _FIGURE_HTML.format(figure.caption, image_tag)
        return html

    def _redact_name(self, text: str, student_id: str) -> str:
        """Replace the name and id of `student_id` in `text` with an ellipsis.

        The allowlist of `reports.anonymization` is not used: it would redact most of an answer.
        """
        words = _WORD.findall(f"{self._cache.student_names[student_id]} {student_id}".casefold())
        # Skip short numbers, which are probably results, and course terms such as "Adam".
        name_words = {word for word in words if len(word) > (4 if word.isdigit() else 2)}
        name_words -= self._course_vocabulary
        return _WORD.sub(lambda word: "…" if word[0].casefold() in name_words else word[0], text)

    @cached_property
    def _course_vocabulary(self) -> set[str]:
        notebooks = self._assignment.source.notebooks.values()
        cells = (cell for notebook in notebooks for cell in notebook.content["cells"])
        return {word for cell in cells for word in _WORD.findall(cell["source"].casefold())}


def _is_statement(cell: Cell) -> bool:
    is_answer = cell["metadata"].get("nbgrader", {}).get("solution")
    return cell["cell_type"] == "markdown" and not is_answer
