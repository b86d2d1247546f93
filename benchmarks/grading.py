"""Times the grader on synthetic classes, and checks that stock nbgrader gives the same grades.

Without SCENARIOS, every scenario runs. That takes about six minutes on two cores.
"""

import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

import click
from nbgrader.api import Gradebook
from synthetic_classes import (
    copy_course,
    create_mixed_class,
    create_solved_class,
    write_moodle_download,
)
from timing import CommandTiming, compile_bytecode, measure_command, use_stock_nbgrader

from gdlab.course.assignment import Assignment
from gdlab.course.discovery import MAIN_ASSIGNMENT
from gdlab.release.new_course import init_course

GRADE = "gdlab", "grade"
AUTOGRADE = "nbgrader", "autograde", MAIN_ASSIGNMENT
GRADE_WITHOUT_SEARCH = "python", str(Path(__file__).absolute().with_name("grade_without_search.py"))


def load_auto_scores(assignment: Assignment) -> dict[tuple[str, str], float | None]:
    """Return the autograded score of each grade cell, by student id and cell name."""
    with Gradebook(assignment.course.coursedir.db_url, MAIN_ASSIGNMENT) as gradebook:
        return {
            (submission.student_id, grade.name): grade.auto_score
            for submission in gradebook.assignment_submissions(MAIN_ASSIGNMENT)
            for notebook in submission.notebooks
            for grade in notebook.grades
        }


def create_stock_sample(assignment: Assignment, directory: Path, student_count: int) -> Assignment:
    """Copy the course to `directory` for stock nbgrader, with the last `student_count` students.

    Experiment cells are removed, because gdlab does not run them either.
    """
    sample = copy_course(assignment, directory)
    submitted_directory = sample.course.submitted_directory
    for student_id in sample.list_student_ids()[:-student_count]:
        shutil.rmtree(submitted_directory / student_id)
    for path in *sample.source_directory.glob("*.ipynb"), *submitted_directory.glob("*/*/*.ipynb"):
        skipped = {cell["id"] for cell in assignment.source.notebooks[path.stem].experiment_cells}
        notebook = json.loads(path.read_text())
        notebook["cells"] = [cell for cell in notebook["cells"] if cell["id"] not in skipped]
        path.write_text(json.dumps(notebook))
    use_stock_nbgrader(directory)
    measure_command("nbgrader", "generate_assignment", MAIN_ASSIGNMENT, "--force", cwd=directory)
    return sample


def format_timing(timing: CommandTiming) -> str:
    return f"{timing.seconds:.1f} s ({timing.cpu_seconds:.1f} CPU s)"


def measure_disk_bytes(*directories: Path) -> int:
    """Return the allocated size of `directories`, as `du` reports it."""
    paths = [path for directory in directories for path in (directory, *directory.rglob("*"))]
    return sum(512 * path.stat().st_blocks for path in paths)


class GradingBenchmark:
    def __init__(self, directory: Path, scale: float, sample_size: int, run_count: int) -> None:
        self._directory = directory
        self._scale = scale
        self._sample_size = sample_size
        self._run_count = run_count
        self._template = init_course(directory / "template")

    def compare_with_stock_nbgrader(self) -> None:
        solved = create_solved_class(self._template, self._make_course_path(), self._sample_size)
        sample = create_stock_sample(solved, self._make_course_path(), self._sample_size)
        total_seconds = measure_command(*AUTOGRADE, cwd=sample.course.root).seconds
        # A second `nbgrader autograde` run grades nothing, so it measures the startup time.
        startup_seconds = measure_command(*AUTOGRADE, cwd=sample.course.root).seconds
        # nbgrader starts one kernel per notebook sequentially, so its time is linear in class size.
        student_seconds = (total_seconds - startup_seconds) / self._sample_size
        print(
            f"Stock nbgrader: {startup_seconds:.1f} s, and {student_seconds:.1f} s for each solved "
            "student"
        )
        for command, class_size, target_speedup in (GRADE, 60, 150), (AUTOGRADE, 12, 40):
            student_count = max(self._scale_count(class_size), self._sample_size)
            solved = create_solved_class(self._template, self._make_course_path(), student_count)
            copies = [copy_course(solved, self._make_course_path()) for _ in range(self._run_count)]
            timings = sorted(measure_command(*command, cwd=copy.course.root) for copy in copies)
            timing = timings[self._run_count // 2]
            assert load_auto_scores(sample).items() <= load_auto_scores(copies[0]).items()
            speedup = (startup_seconds + student_count * student_seconds) / timing.seconds
            print(
                f"{' '.join(command)}, {student_count} solved students: {format_timing(timing)}, "
                f"{speedup:.0f}x stock nbgrader. Goal: {target_speedup}x"
            )

    def measure_fault_localization(self) -> None:
        student_count = self._scale_count(60)
        assignment = create_mixed_class(self._template, self._make_course_path(), student_count)
        sample = create_stock_sample(assignment, self._make_course_path(), 1)
        root = assignment.course.root
        cold_cache = measure_command(*GRADE, cwd=root)
        # The `cold_cache` run has cached the values of the answer key's known mistakes.
        warm_cache = measure_command(*GRADE, "--force", cwd=root)
        shutil.rmtree(assignment.course.autograded_directory)
        without_search = measure_command(*GRADE_WITHOUT_SEARCH, cwd=root)
        measure_command(*AUTOGRADE, cwd=sample.course.root)
        assert load_auto_scores(sample).items() <= load_auto_scores(assignment).items()
        print(
            f"{student_count} mixed students: {format_timing(cold_cache)} in a new course, then "
            f"{format_timing(warm_cache)}; without fault localization, "
            f"{format_timing(without_search)}"
        )

    def measure_large_class(self) -> None:
        student_count = self._scale_count(1000)
        generated = create_mixed_class(self._template, self._make_course_path(), student_count)
        assignment = copy_course(self._template, self._make_course_path())
        root = assignment.course.root
        initial_bytes = measure_disk_bytes(root)
        submitted_bytes = measure_disk_bytes(generated.course.submitted_directory)
        download = write_moodle_download(generated, generated.course.root / "download.zip")
        measure_command("gdlab", "collect", download, "--assignment", MAIN_ASSIGNMENT, cwd=root)
        shutil.rmtree(generated.course.root)
        timing = measure_command(*GRADE_WITHOUT_SEARCH, cwd=root)
        student_ids = assignment.list_student_ids()
        print(
            f"{len(student_ids)} mixed students, without fault localization: "
            f"{format_timing(timing)}, {timing.peak_mb:.0f} MB. Goal for 1000: 150 CPU s, 329 MB"
        )
        added_bytes = measure_disk_bytes(root) - initial_bytes
        history_bytes = measure_disk_bytes(*map(assignment.get_history_directory, student_ids))
        print(
            f"Disk usage, relative to {submitted_bytes / 2**20:.0f} MB of submissions: "
            f"{added_bytes / submitted_bytes:.2f}x; without the history in received/, "
            f"{(added_bytes - history_bytes) / submitted_bytes:.2f}x. Goal: 2x"
        )

    def measure_unchanged_class(self) -> None:
        student_count = self._scale_count(300)
        assignment = create_mixed_class(self._template, self._make_course_path(), student_count)
        measure_command(*GRADE_WITHOUT_SEARCH, cwd=assignment.course.root)
        seconds, startup_seconds = (
            median(measure_command(*GRADE, cwd=root).seconds for _ in range(self._run_count))
            for root in (assignment.course.root, self._template.course.root)
        )
        print(
            f"gdlab grade with no changes, {student_count} students: {seconds:.2f} s; "
            f"with no student, {startup_seconds:.2f} s. Goal for 300: 1 s"
        )

    def _scale_count(self, student_count: int) -> int:
        return max(1, round(self._scale * student_count))

    def _make_course_path(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._directory)) / "course"


SCENARIOS = {
    "stock": GradingBenchmark.compare_with_stock_nbgrader,
    "search": GradingBenchmark.measure_fault_localization,
    "large": GradingBenchmark.measure_large_class,
    "unchanged": GradingBenchmark.measure_unchanged_class,
}


@click.command(help=__doc__)
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--scale", default=1.0, help="Multiplier for the size of each class.")
@click.option("--sample", default=3, help="Number of students that stock nbgrader grades.")
@click.option("--runs", default=3, help="Repetitions of a short command. The median is reported.")
def main(scenarios: tuple[str, ...], scale: float, sample: int, runs: int) -> None:
    compile_bytecode()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = GradingBenchmark(Path(directory), scale, sample, runs)
        for name in scenarios or SCENARIOS:
            SCENARIOS[name](benchmark)


if __name__ == "__main__":
    main()
