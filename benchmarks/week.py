"""Times the instructor's weekly commands: collect, grade, export, feedback and report."""

import csv
import os
import shutil
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import click
from timing import BIN_DIRECTORY, compile_bytecode, measure_command, use_stock_nbgrader
lazy from playwright.sync_api import sync_playwright

from gdlab.course.assignment import Assignment
from gdlab.demo.synthetic_class import write_synthetic_class, write_synthetic_download
from gdlab.release.new_course import init_course

WATCH_TIMEOUT_SECONDS = 120


def print_timing(label: str, seconds: float) -> None:
    click.echo(f"{label:<55}{seconds:8.2f} s")


def compare_feedback_with_nbgrader(assignment: Assignment, student_count: int) -> None:
    root = assignment.course.root
    write_synthetic_class(assignment, student_count)
    measure_command("gdlab", "grade", cwd=root)
    stock_root = shutil.copytree(root, root.with_name("stock"))
    use_stock_nbgrader(stock_root)
    stock_seconds = measure_command(
        "nbgrader", "generate_feedback", "gdlab", cwd=stock_root
    ).seconds
    print_timing(f"stock nbgrader generate_feedback, {student_count} students", stock_seconds)
    gdlab_seconds = measure_command("gdlab", "feedback", cwd=root).seconds
    print_timing(f"gdlab feedback, {student_count} students", gdlab_seconds)
    click.echo(f"gdlab feedback is {stock_seconds / gdlab_seconds:.1f} times as fast.")


def measure_weekly_commands(assignment: Assignment, student_count: int) -> None:
    root = assignment.course.root

    def measure_gdlab_command(command: str) -> None:
        arguments = command.split()
        seconds = measure_command("gdlab", *arguments, cwd=root).seconds
        print_timing(f"gdlab {' '.join(arguments[:3])}, {student_count} students", seconds)

    write_synthetic_download(assignment, student_count, root / "all.zip")
    measure_gdlab_command("collect all.zip")
    measure_gdlab_command("grade")
    with (root / "roster.csv").open("w", newline="") as roster:
        header = ["Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)"]
        rows = (
            [f"Participant {student_id}", f"Made-up Student {student_id}", "", "20.00", "-"]
            for student_id in assignment.list_student_ids()
        )
        csv.writer(roster).writerows([header, *rows])
    measure_gdlab_command("export --format moodle --roster roster.csv --provisional -o up.csv")
    measure_gdlab_command("export --format json -o grades.json")
    measure_gdlab_command("feedback")
    measure_gdlab_command("report")
    click.echo(f"The report is {(root / 'report/index.html').stat().st_size / 1e6:.1f} MB.")


def measure_watch_latency(assignment: Assignment, upload_count: int) -> None:
    """Print the latency from moving a zip into drop/ until the report shows the student's row."""
    root = assignment.course.root
    command = [str(BIN_DIRECTORY / "gdlab"), "report", "--watch"]
    process = subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL)
    try:
        wait_until((root / "report/version.js").exists)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto((root / "report/index.html").as_uri())
            latencies = []
            for index, student_id in enumerate(assignment.list_student_ids()[2 : 2 + upload_count]):
                with zipfile.ZipFile(root / "upload.zip", "w") as archive:
                    for path in assignment.get_submission_directory(student_id).iterdir():
                        archive.write(path, path.name)
                start = time.perf_counter()
                os.rename(root / "upload.zip", root / f"drop/student{index}.zip")
                page.wait_for_selector(f"#grid [title=student{index}]", state="attached")
                latencies.append(time.perf_counter() - start)
    finally:
        process.terminate()
        process.wait()
    print_timing(f"report --watch latency, median of {upload_count}", median(latencies))
    print_timing("report --watch latency, maximum", max(latencies))


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WATCH_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"gdlab report --watch did not start in {WATCH_TIMEOUT_SECONDS} s.")
        time.sleep(0.1)


@click.command()
@click.option("--students", default=300, show_default=True, help="Class size; 0 skips this run.")
@click.option("--compared", default=20, show_default=True, help="Class size for nbgrader; 0 skips.")
def main(students: int, compared: int) -> None:
    compile_bytecode()
    with tempfile.TemporaryDirectory() as directory:
        if compared:
            compare_feedback_with_nbgrader(init_course(Path(directory, "small")), compared)
        if students:
            assignment = init_course(Path(directory, "large"))
            measure_weekly_commands(assignment, students)
            measure_watch_latency(assignment, upload_count=5)


if __name__ == "__main__":
    main()
