"""Writes the class report, a self-contained HTML file."""

import json
from datetime import datetime
from pathlib import Path
from statistics import median

from markupsafe import Markup

from ..course.assignment import Assignment
from ..digest import compute_digest
from ..filesystem.writing import write_atomically
from ..formatting import summarize_holds
from ..gradebook import load_results
from ..gradebook.grade_status import GradeStatus, get_grade_status
from ..release.student_guide import get_assignment_title
from . import statistics
from .anonymization import Anonymizer
from .gallery import collect_shared_plots
from .markup import load_template


def write_report(assignment: Assignment) -> Path:
    """Write the class report for the current grades, and return its path."""
    with assignment.course.lock():
        statuses = [get_grade_status(assignment, result) for result in load_results(assignment)]
        return write_report_files(assignment, statuses)


def write_report_files(
    assignment: Assignment, statuses: list[GradeStatus], unmatched: dict[str, str] | None = None
) -> Path:
    """Write the report for `statuses`, and return its path. The caller holds the course lock.

    Args:
        unmatched: The reason why the watcher rejected each file, by filename. If it is not None,
            the page polls for updates.
    """
    directory, is_live = create_report_directory(assignment), unmatched is not None
    sections = _render_sections(assignment, statuses, unmatched or {}, is_live)
    version = compute_digest(sections)
    page = load_template("report.html").render(
        sections=sections, version=version, is_live=is_live, title=get_assignment_title(assignment)
    )
    write_atomically(directory / "index.html", page.encode(errors="replace"))
    # A file: URL cannot use fetch(), but it can load scripts, so updates are delivered as JSONP.
    if is_live or (directory / "version.js").exists():
        payload = json.dumps([version, sections])
        write_atomically(directory / "sections.js", f"onSections({payload})".encode())
        write_atomically(directory / "version.js", f"onVersion({json.dumps(version)})".encode())
    return directory / "index.html"


def create_report_directory(assignment: Assignment) -> Path:
    # Accessible to the owner only, because reports contain grades and hidden inputs.
    (assignment.course.root / "report").mkdir(mode=0o700, exist_ok=True)
    assignment.report_directory.mkdir(exist_ok=True)
    return assignment.report_directory


def _render_sections(
    assignment: Assignment, statuses: list[GradeStatus], unmatched: dict[str, str], is_live: bool
) -> dict[str, Markup]:
    """Return each section's HTML, by element id. A live page replaces only changed sections."""
    statuses = sorted(statuses, key=lambda row: (row.result.name or row.result.id).casefold())
    results = [status.result for status in statuses]
    graded_results = [status.result for status in statuses if status.is_graded]
    failure_groups = statistics.group_failures(graded_results)
    plots, shared_plot_count = collect_shared_plots(assignment, graded_results)
    by_score = sorted(results, key=lambda result: (-result.points, compute_digest(result.id)))
    anonymizer = Anonymizer(assignment.source, results)
    template = load_template("sections.html")
    context = template.new_context(
        {
            "statuses": statuses,
            "graded_results": graded_results,
            "median": median([result.points for result in graded_results] or [0]),
            "histogram": statistics.compute_histogram(graded_results),
            "exercise_counts": statistics.count_exercise_states(results),
            "diagnosed": [group for group in failure_groups if group.example.mistake],
            "undiagnosed": [group for group in failure_groups if not group.example.mistake],
            "warnings": statistics.collect_warnings(statuses),
            "holds": summarize_holds(results),
            "unmatched": unmatched,
            "ranks": {result.id: rank for rank, result in enumerate(by_score, 1)},
            "plots": plots,
            "shared_plot_count": shared_plot_count,
            "is_live": is_live,
            "now": datetime.now(),
            "macros": load_template("macros.html").make_module({"anonymizer": anonymizer}),
            "anonymizer": anonymizer,
        }
    )
    return {name: Markup("".join(block(context))) for name, block in template.blocks.items()}
