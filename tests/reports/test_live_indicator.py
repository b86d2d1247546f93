"""Tests that the class report shows "live" only while the watcher process runs."""

import subprocess

import pytest
from browser import open_chromium
from playwright.sync_api import expect
from submission_files import BIN


@pytest.mark.browser
def test_report_stops_showing_live_after_watcher_is_killed(assignment):
    command = [BIN / "gdlab", "report", "--watch"]
    with (
        open_chromium() as page,
        subprocess.Popen(
            command, cwd=assignment.course.root, stdout=subprocess.PIPE, text=True
        ) as watcher,
    ):
        try:
            next(line for line in watcher.stdout if "index.html" in line)
            page.goto((assignment.course.root / "report/index.html").as_uri())
            expect(page.locator("body")).to_contain_text("● live")
        finally:
            watcher.kill()
        expect(page.locator("body")).not_to_contain_text("● live")
        expect(page.locator("body")).to_contain_text("not updating")
        page.reload()
        assert "● live" not in page.inner_text("body")
