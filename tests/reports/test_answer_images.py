"""Tests that images in written answers appear in formgrader and in the feedback."""

import base64
import io
import json
import re
import zipfile
from urllib.parse import quote

import pytest
from browser import open_chromium, start_jupyter_lab
from nbgrader.api import Gradebook
from PIL import Image
from platforms import make_zip
from submission_files import find_cell, find_cell_index, make_cell, make_solved_notebook

from gdlab.grading import grade_assignment
from gdlab.grading.figures import replace_images_with_labels
from gdlab.lms.collect import collect_download
from gdlab.reports.feedback import write_feedback

LAST_NOTEBOOK, QUESTION, STUDENT_ID = "06_comparison", "question-a", "7"
# The tests identify each image by its width.
WIDTHS = [11, 12, 13, 14, 15, 16, 17, 3000, 19, 20]


def make_image_bundle(width, image_format="png"):
    """Return the MIME bundle of a noise image that is `width` pixels wide."""
    buffer = io.BytesIO()
    Image.effect_noise((width, 40), 50).convert("RGB").save(buffer, image_format)
    return {f"image/{image_format}": base64.b64encode(buffer.getvalue()).decode()}


def make_svg(width):
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="9">'
        '<script>console.error("ran")</script><rect width="9" height="9"/></svg>'
    )


@pytest.fixture(scope="module")
def graded_assignment(course_factory):
    assignment = course_factory()
    answer = f"""It falls: ![the w[0] curve](attachment:image.png "A title")
<p align="center">

    <IMG width=50 src='attachment:Screen%20shot%20(1).jpg'>
</p>

![](attachment:a.gif) ![](<attachment:my b.webp>) ![](attachment:c.svg) ![](attachment:d.svg)
![](data:image/svg+xml;utf8,{quote(make_svg(17))}) ![large][one]
![](attachment:gone.png) ![](https://example.org/web.png) [link](javascript:alert(1))

[one]: data:image/png;base64,{make_image_bundle(3000)["image/png"]}

![](attachment:a.gif): Again.

The last word."""
    notebook = make_solved_notebook(assignment, LAST_NOTEBOOK, **{QUESTION: answer})
    find_cell(notebook, QUESTION)["attachments"] = {
        "image.png": make_image_bundle(11),
        "Screen shot (1).jpg": make_image_bundle(12, "jpeg"),
        "a.gif": make_image_bundle(13, "gif"),
        "my b.webp": make_image_bundle(14, "webp"),
        "c.svg": {"image/svg+xml": base64.b64encode(make_svg(15).encode()).decode()},
        "d.svg": {"image/svg+xml": [make_svg(16)]},
        "deleted.png": make_image_bundle(99),
    }
    markdown_cell = make_cell("![](attachment:image.png)\n```\nleft open", "markdown")
    markdown_cell["attachments"] = {"image.png": make_image_bundle(19)}
    plot_cell = make_cell("plt.plot([1, 2])")
    plot_cell["outputs"] = [
        {"output_type": "display_data", "metadata": {}, "data": make_image_bundle(20)}
    ]
    insert_index = find_cell_index(notebook, QUESTION) + 1
    notebook["cells"][insert_index:insert_index] = [markdown_cell, plot_cell]
    notebook["cells"].insert(0, make_cell("![](attachment:lost.png) ![x][y]", "markdown"))
    download = assignment.course.root.with_name("submissions.zip")
    download.write_bytes(
        make_zip({f"ada_{STUDENT_ID}_100_{LAST_NOTEBOOK}.ipynb": json.dumps(notebook)})
    )
    collect_download(assignment, download)
    grade_assignment(assignment)
    return assignment


def assert_answer_images(answer):
    """Assert that the Playwright locator `answer` contains the expected images and labels."""
    images = answer.locator("img")
    assert images.evaluate_all("all => all.map(image => image.naturalWidth)") == WIDTHS
    assert images.nth(7).bounding_box()["width"] <= answer.bounding_box()["width"]
    text = answer.inner_text()
    assert "(picture 1: the w[0] curve)" in text and "The last word." in text
    assert "(picture 11): Again." in text and "Picture 11 is picture 3 again." in text
    assert "Picture 9 cannot be shown: it is not in the submission" in text
    assert "Picture 10 cannot be shown: it is on the web" in text
    assert answer.locator("a[href^=javascript]").count() == 0


@pytest.mark.browser
def test_formgrader_displays_answer_images_and_marking_guide(graded_assignment):
    with Gradebook(graded_assignment.course.coursedir.db_url, "gdlab") as gradebook:
        submission = gradebook.find_submission_notebook(LAST_NOTEBOOK, "gdlab", STUDENT_ID).id
    # Start Jupyter outside the course directory, and select the course with `path`.
    with (
        start_jupyter_lab(graded_assignment.course.root.parent) as server,
        open_chromium(width=1300) as page,
    ):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(
            server.get_url("formgrader") + f"&path={quote(str(graded_assignment.course.root))}"
        )
        page.goto(server.get_url(f"formgrader/submissions/{submission}/"))
        assert_answer_images(page.locator(f".nbgrader_cell:has(#{QUESTION}) .panel-body"))
        guide = page.locator(f".cell:has(#{QUESTION}) + .cell").inner_text()
        assert "Model answer." in guide and "Marking guide." in guide
        assert not any("example.org" in url for url in requests) and "ran" not in page.errors


@pytest.mark.browser
def test_feedback_page_displays_answer_images(graded_assignment):
    with open_chromium() as page:
        page.context.set_offline(True)
        page.goto(write_feedback(graded_assignment).pages[STUDENT_ID].as_uri())
        assert_answer_images(page.locator(f"#{QUESTION} .answer"))
        assert page.errors == []


def test_canvas_feedback_notebook_contains_answer_images(graded_assignment):
    feedback = write_feedback(graded_assignment)
    with zipfile.ZipFile(feedback.zips["canvas"]) as archive:
        (name,) = archive.namelist()
        text = "\n".join(cell["source"] for cell in json.loads(archive.read(name))["cells"])
    page_image_uris = re.findall(r'<img src="([^"]+)"', feedback.pages[STUDENT_ID].read_text())
    assert len(page_image_uris) == len(WIDTHS)
    assert re.findall(r"^!\[Picture \d+\]\((.+)\)$", text, re.MULTILINE) == page_image_uris


@pytest.mark.parametrize("text", ["`![a](b.png)`", "$n![x]$", "a[1]: b", "![" * 50_000], ids=len)
def test_replace_images_with_labels_ignores_non_images(text):
    assert replace_images_with_labels(text) == (text, [])
