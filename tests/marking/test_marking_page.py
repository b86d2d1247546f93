"""Browser tests of the marking page. Set FIREFOX to an executable to use it instead of Chromium.

Firefox 153 requires Playwright 1.60, because Playwright 1.66 sends an unsupported command.
"""

import os
import shutil
import urllib.error
import urllib.request
from contextlib import ExitStack, closing

import pytest
from browser import open_chromium
from marking_course import (
    MOMENTUM_QUESTION,
    STEP_QUESTION,
    create_graded_course,
    load_comments,
    load_points,
    submit_answers,
)
from marking_page import open_page, start_marking_server, wait_until_stored
from playwright.sync_api import expect, sync_playwright

from gdlab.grading import grade_assignment

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    if firefox := os.environ.get("FIREFOX"):
        with sync_playwright() as playwright:
            firefox_browser = playwright.firefox.launch(
                channel="moz-firefox", executable_path=firefox
            )
            with closing(firefox_browser):
                yield firefox_browser
    else:
        with open_chromium() as page:
            yield page.context.browser


class MarkingEnvironment:
    """The graded assignment and the server that all tests share."""

    def __init__(self, assignment, exit_stack):
        self.assignment, self._exit_stack = assignment, exit_stack
        self.start_server()
        self._gradebook_backup = shutil.copy(
            assignment.course.root / "gradebook.db", assignment.course.root / "unmarked.db"
        )

    def start_server(self):
        self.server = self._exit_stack.enter_context(
            start_marking_server(self.assignment, "--marker", "ann")
        )

    def reset(self):
        with self.assignment.course.lock():
            submit_answers(self.assignment, "eve")
            shutil.copy(self._gradebook_backup, self.assignment.course.root / "gradebook.db")


@pytest.fixture(scope="module")
def environment(course_factory):
    with ExitStack() as exit_stack:
        yield MarkingEnvironment(create_graded_course(course_factory()), exit_stack)


@pytest.fixture
def new_page(environment, browser):
    errors = []
    with ExitStack() as contexts:

        def create_page():
            page = contexts.enter_context(closing(browser.new_context())).new_page()
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.on("dialog", lambda dialog: dialog.accept())
            open_page(page, environment.server)
            return page

        yield create_page
    environment.reset()
    assert errors == []


def open_answer(page, text, question=STEP_QUESTION):
    page.click(f"nav button[data-argument={question}]")
    page.wait_for_selector(f"nav [aria-current=true][data-argument={question}]")
    for key in ["ArrowLeft"] * 3 + ["ArrowRight"] * 4:
        if text in page.inner_text("#answer"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"no answer contains {text!r}")


def test_keyboard_commands_grade_answers_and_undo_reverts_them(environment, new_page):
    page = new_page()
    expect(page.locator("#remaining")).to_have_text("10 left to mark")
    open_answer(page, "steep")
    expect(page.locator("#answer-info")).to_contain_text("2 identical answers")
    expect(page.locator("label:has(#note)")).to_contain_text("for these 2 students")
    page.keyboard.type("f")
    open_answer(page, "Linear")
    assert page.locator("#answer math").count() == 1
    page.keyboard.type("121cfor 0 and f\n")
    open_answer(page, "No idea")
    page.keyboard.type("x0")
    open_answer(page, "Both ends")
    for invalid_text in "1,5", "-1", "half":
        page.keyboard.type(f"p{invalid_text}\n")
        expect(page.locator("#input-error")).to_have_text("Give a number from 0 to 1.")
        page.keyboard.press("Escape")
    page.keyboard.type("p0,5\n")
    wait_until_stored(page)
    assert load_points(environment.assignment, STEP_QUESTION) == {
        "ada": 1,
        "bob": 1,
        "cat": 0.5,
        "dan": 0,
        "eve": 0.5,
    }
    assert load_comments(environment.assignment, STEP_QUESTION)["cat"] == "for 0 and f"

    page.reload()
    expect(page.locator("nav [aria-current=true]")).to_contain_text("momentum")
    expect(page.locator("nav .flags")).to_have_text("⚑1")
    page.keyboard.type("s\nuuu")  # Neither `s` (skip) nor Enter without a draft stores a grade.
    expect(page.locator("#answer")).to_contain_text("Linear")
    wait_until_stored(page)
    assert load_points(environment.assignment, STEP_QUESTION) == {
        "ada": 1,
        "bob": 1,
        "cat": None,
        "dan": None,
        "eve": None,
    }
    assert load_comments(environment.assignment, STEP_QUESTION)["cat"] == ""
    assert set(load_points(environment.assignment, MOMENTUM_QUESTION).values()) == {None, 0}


def test_continuous_input_does_not_starve_other_requests(new_page):
    page = new_page()
    page.evaluate(
        """() => {
            const toggleFlag = () => document.body.dispatchEvent(
                new KeyboardEvent("keydown", {key: "x", bubbles: true}));
            const originalFetch = window.fetch;
            window.fetch = (path, options) => {
                if (path === "api/actions" && !window.overviewRequested) toggleFlag();
                if (path === "api/overview") window.overviewRequested = true;
                return originalFetch(path, options);
            };
            toggleFlag();
        }"""
    )
    page.wait_for_function("() => window.overviewRequested")
    wait_until_stored(page)


def test_input_queue_keeps_all_keys_and_ignores_auto_repeat(environment, new_page):
    page = new_page()
    page.evaluate(
        """() => {
            const press = (key, repeat) => document.body.dispatchEvent(
                new KeyboardEvent("keydown", {key, repeat, bubbles: true}));
            for (const key of [..."ffff", ..."cfor 0", "Escape", ..."0000a"]) {
                press(key, false);
                if (key === "f") press(key, true);
            }
        }"""
    )
    expect(page.locator("#done")).to_contain_text("Nothing is left to mark")
    wait_until_stored(page)
    assert set(load_points(environment.assignment, STEP_QUESTION).values()) == {1}
    assert set(load_points(environment.assignment, MOMENTUM_QUESTION).values()) == {0}
    assert set(load_comments(environment.assignment, MOMENTUM_QUESTION).values()) == {"for 0", ""}
    assert load_points(environment.assignment, "gd")["cat"] == 0

    # Changing a grade keeps the current question open. A question reopens at its last shown answer.
    page.click(f"nav button[data-argument={STEP_QUESTION}]")
    page.click("#minimap i >> nth=0")
    page.keyboard.type("0")
    expect(page.locator("#answer-info")).to_contain_text("2 of 4")
    page.keyboard.type("]")
    expect(page.locator("nav [aria-current=true]")).to_contain_text("momentum")
    page.keyboard.type("[")
    expect(page.locator("nav [aria-current=true]")).to_contain_text("step")
    expect(page.locator("#answer-info")).to_contain_text("2 of 4")
    wait_until_stored(page)


def test_page_reports_skipped_answers(new_page):
    page = new_page()
    page.keyboard.type("fsff")
    expect(page.locator("#notices")).to_contain_text("passed over")
    expect(page.locator("#answer-info")).to_contain_text("2 of 4")
    page.keyboard.type("s")
    expect(page.locator("nav [aria-current=true]")).to_contain_text("momentum")
    expect(page.locator("#notices")).to_contain_text("Still to be marked in step")
    page.keyboard.type("f")
    expect(page.locator("#notices")).to_be_empty()
    wait_until_stored(page)


def test_rubric_editor_updates_grades_and_comment_preview(environment, new_page):
    page = new_page()
    page.click("text=Add a line")
    page.fill("#item-points", "-0,25")
    page.fill("#item-comment", "No units.")
    page.click("#item-save")
    expect(page.locator(".rubric-item")).to_have_count(3)
    open_answer(page, "steep")
    for number in 0, 2:
        page.locator(".toggle").nth(number).click()
    expect(page.locator("#comment-preview blockquote")).to_have_text("No units.")
    page.click("button:has-text('Next')")
    page.keyboard.type("be3")
    expect(page.locator("#item-text")).to_be_focused()
    page.click("#item-delete")
    expect(page.locator("#item-message")).to_contain_text("This line is ticked in 2 marks.")
    page.fill("#item-points", "-0.1")
    page.keyboard.press("Enter")
    expect(page.locator("#item-message")).to_have_text("This changes the points of 2 marks.")
    assert load_points(environment.assignment, STEP_QUESTION)["bob"] == 0.25
    page.click("text=Change them")
    expect(page.locator("#editor")).to_be_hidden()
    assert load_points(environment.assignment, STEP_QUESTION)["bob"] == 0.4
    assert load_comments(environment.assignment, STEP_QUESTION)["bob"] == "No units."
    page.keyboard.type("cbeta2**k and beta1**k are **not** $x^2$")
    expect(page.locator("#comment-preview math")).to_have_count(1)
    expect(page.locator("#comment-preview strong")).to_have_text("not")
    expect(page.locator("#comment-preview")).to_contain_text("beta2**k and beta1**k are not")


def test_page_scrolls_to_faulty_lines_of_wrong_code(new_page):
    page = new_page()
    page.set_viewport_size({"width": 1366, "height": 330})  # The code overflows this height.
    open_answer(page, "# Mine", "gd")
    expect(page.locator("nav [data-argument=gd]")).to_contain_text("2 wrong")
    expect(page.locator("#answer .faulty").first).to_be_in_viewport(ratio=0.9)
    assert page.locator("#answer").evaluate("answer => answer.scrollTop") > 0
    expect(page.locator("#answer .faulty")).to_have_text(["w = w + step * model.grad(w)"] * 2)


def test_concurrent_markers_detect_conflicts_and_partition_the_class(environment, new_page):
    ann, ben = new_page(), new_page()
    ben.fill("#marker", "ben")
    ben.keyboard.press("Enter")
    open_answer(ann, "No idea")
    open_answer(ben, "No idea")
    for page, key in (ben, "0"), (ann, "f"):
        page.keyboard.press(key)
        wait_until_stored(page)
    expect(ann.locator("#notices")).to_contain_text("it now has 0 by ben")
    assert load_points(environment.assignment, STEP_QUESTION)["dan"] == 0
    ann.click("#notices >> text=Show")
    expect(ann.locator("#grade-source")).to_have_text("Marked by ben")
    ann.keyboard.press("f")
    wait_until_stored(ann)
    assert load_points(environment.assignment, STEP_QUESTION)["dan"] == 1

    for page, partition, keys in (ann, "1/2", "ffffff"), (ben, "2/2", "00"):
        page.select_option("#partition", partition)
        page.keyboard.type(keys)
        expect(page.locator("#done")).to_be_visible()
        wait_until_stored(page)
    assert load_points(environment.assignment, MOMENTUM_QUESTION) == {
        "ada": 1,
        "bob": 0,
        "cat": 1,
        "dan": 0,
        "eve": 0,
    }


def test_regrade_rejects_stale_grade_and_starts_review(environment, new_page):
    page = new_page()
    open_answer(page, "Both ends")
    submit_answers(environment.assignment, "eve", **{STEP_QUESTION: "A second try."})
    grade_assignment(environment.assignment)
    expect(page.locator("#notices")).to_contain_text("has changed since it was shown")
    expect(page.locator("#answer")).to_contain_text("Both ends")
    page.keyboard.press("f")
    expect(page.locator("#notices")).to_contain_text("Your mark was not stored")
    assert load_points(environment.assignment, STEP_QUESTION)["eve"] is None
    page.click("#notices >> text=Show")
    expect(page.locator("#answer")).to_contain_text("A second try.")
    page.keyboard.type("1\n")
    wait_until_stored(page)

    submit_answers(environment.assignment, "eve")
    grade_assignment(environment.assignment)
    page.reload()
    page.wait_for_selector("#answer .version")
    open_answer(page, "Both ends")
    expect(page.locator(".comparison > div").first).to_contain_text("A second try.")
    page.keyboard.press("a")
    wait_until_stored(page)
    assert load_points(environment.assignment, STEP_QUESTION)["eve"] == 0.5


def test_outbox_and_drafts_persist_after_server_kill_and_page_close(environment, new_page):
    page = new_page()
    open_answer(page, "No idea")
    environment.server.kill()
    page.keyboard.press("f")
    open_answer(page, "Linear")
    page.keyboard.type("1cHalf written")
    expect(page.locator("#status")).to_contain_text("1 change not yet stored")
    expect(page.locator("#status")).to_contain_text("does not answer")
    expect(page.locator("#comment-preview")).to_contain_text("as typedHalf written")
    context = page.context
    page.close()
    assert load_points(environment.assignment, STEP_QUESTION)["dan"] is None
    environment.start_server()
    open_page(page := context.new_page(), environment.server)
    assert load_points(environment.assignment, STEP_QUESTION)["dan"] == 1
    open_answer(page, "Linear")
    expect(page.locator("#note")).to_have_value("Half written")


def test_page_escapes_html_and_displays_attached_image(new_page):
    page = new_page()
    open_answer(page, "Hostile", MOMENTUM_QUESTION)
    expect(page.locator("#answer")).to_contain_text("<script>window.ran = 1</script>")
    expect(page.locator("#answer img")).to_have_js_property("naturalWidth", 30)
    assert page.locator("#answer :is(script, a, [href], [onerror])").count() == 0
    page.keyboard.type("tc<img src=x onerror='window.ran = 1'>")
    expect(page.locator("#comment-preview blockquote p")).to_contain_text(
        "<img src=x onerror='window.ran = 1'>"
    )
    assert page.locator("img").count() == 0 and page.evaluate("window.ran") is None


def test_server_requires_token_and_serves_no_kernels_or_files(environment, new_page):
    def fetch_status(url, data=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(url, data) as response:
                return "login" if "/login" in response.url else response.status
        except urllib.error.HTTPError as error:
            return error.code

    page_url, token = environment.server.url.split("?")
    assert page_url.startswith("http://127.0.0.1:")
    assert [fetch_status(page_url), fetch_status(f"{page_url}image/00")] == ["login", "login"]
    assert [
        fetch_status(f"{page_url}api/{path}") for path in ("overview", f"question/{STEP_QUESTION}")
    ] == [403, 403]
    assert fetch_status(f"{page_url}api/actions", b'{"actions": []}') == 403
    assert fetch_status(f"{page_url}api/actions?{token}", b'{"actions": []}') == 200
    assert fetch_status(f"{page_url}api/actions?{token}", b'{"actions": [1]}') == 400
    for path in "api/kernels", "api/terminals", "api/contents", "files/gradebook.db":
        assert fetch_status(f"{page_url.removesuffix('mark/')}{path}?{token}") == 404
    post_without_xsrf = "fetch('api/actions', {method: 'POST'}).then(reply => reply.status)"
    assert new_page().evaluate(post_without_xsrf) == 403
