"""Monkey patches for the classes that nbgrader has no setting to replace."""

import atexit
import gc
import sys

from nbgrader.apps import api, autogradeapp, generatefeedbackapp

from .plugins import GdlabAutograde, GdlabGenerateFeedback
lazy from ..reports.formgrader import MarkingGuideExporter

# Skip the garbage collection at interpreter exit, which would traverse all of nbgrader's objects.
atexit.register(gc.freeze)


def patch_nbgrader() -> None:
    """Replace nbgrader's autograde and feedback converters, and formgrader's HTML exporter."""
    autogradeapp.Autograde = api.Autograde = GdlabAutograde
    generatefeedbackapp.GenerateFeedback = api.GenerateFeedback = GdlabGenerateFeedback
    # Formgrader creates its exporter when Jupyter starts, possibly before it opens this course.
    if handlers := sys.modules.get("nbgrader.server_extensions.formgrader.handlers"):
        handlers.SubmissionHandler.exporter = property(MarkingGuideExporter)
