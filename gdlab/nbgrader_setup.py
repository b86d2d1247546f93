"""The two entry points that a course's nbgrader_config.py and nbgrader_config.json refer to."""

from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader.converters import BaseConverter, GenerateAssignment
from nbgrader.preprocessors import NbGraderPreprocessor
from traitlets.config import Config

from .course.blank_notebooks import PrepareForStudents, Resources
from .nbgrader_integration.literal_paths import escape_course_path
from .nbgrader_integration.patches import patch_nbgrader
from .nbgrader_integration.plugins import (
    GdlabReleaseFeedback,
    ValidateRelease,
    open_assignment,
    translate_course_errors,
)


def configure(config: Config, config_file: str) -> None:
    """Make nbgrader and formgrader release, grade and write feedback as `gdlab` does.

    Args:
        config: The nbgrader configuration to update.
        config_file: The path of nbgrader_config.py. Its directory is the course root.
    """
    root = Path(config_file).resolve().parent
    config.CourseDirectory.root = str(root)
    escape_course_path(config, root)
    config.CourseDirectory.course_id = "gdlab"
    config.Exchange.root = str(root / "exchange")
    config.ExchangeFactory.release_feedback = GdlabReleaseFeedback
    config.GenerateAssignment.preprocessors = [
        ValidateRelease,
        PrepareForStudents,
        *GenerateAssignment.preprocessors.default(),
    ]
    patch_nbgrader()


class RequireSettings(NbGraderPreprocessor):
    """Aborts a stock converter if nbgrader_config.py cannot be loaded.

    The check is in the constructor, which runs before the converter deletes or executes anything.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        converter = self.parent.parent
        if isinstance(converter, BaseConverter):
            with translate_course_errors(self.log):
                open_assignment(converter.coursedir)

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        return nb, resources
