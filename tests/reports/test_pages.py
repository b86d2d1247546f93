import base64
import json
import re

import pytest
from browser import open_chromium
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from nbgrader.api import Gradebook
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    write_submission_files,
)

from gdlab.grading import grade_assignment
from gdlab.reports import gallery
from gdlab.reports.anonymization import Anonymizer
from gdlab.reports.class_report import write_report
from gdlab.reports.feedback import write_feedback
from gdlab.reports.markup import escape_for_jupyter, render_markdown
from gdlab.results import StudentResult
from gdlab_helpers import share
from gdlab_runtime.api import share as share_module

XSS_PAYLOAD = "<img src=x onerror='document.title=1'></script>"


def make_shared_output(title):
    figure, captured = Figure(), []
    figure.subplots().plot([1, 2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            share_module, "display", lambda data, metadata, raw: captured.extend([data, metadata])
        )
        share(figure, title)
    return {"output_type": "display_data", "data": captured[0], "metadata": captured[1]}


@pytest.fixture(scope="module")
def graded_assignment(course_factory):
    assignment = course_factory()
    mistake = next(
        code for kind, _, code in assignment.answer_key.list_examples("gd") if kind == "mistake"
    )
    update = "w = w - step * model.grad(w) + np.sin({})"
    undiagnosed_template = (
        f"def gd(model, w, step):\n    while True:\n        {update}\n        yield w"
    )
    answers = [
        mistake,
        mistake,
        undiagnosed_template.format("7 * w"),
        undiagnosed_template.format("w * 7"),
        undiagnosed_template.format("9 * w"),
    ]
    for number, answer in enumerate(answers):
        notebook = make_solved_notebook(
            assignment, gd=f"# By pupil{number} {XSS_PAYLOAD}\n{answer}"
        )
        insert_cells_after(notebook, "test-gd", "pass")
        if number == 0:
            added_cell = next(cell for cell in notebook["cells"] if cell["source"] == "pass")
            added_cell["outputs"] = [make_shared_output(XSS_PAYLOAD)]
        write_submission_files(
            assignment, f"pupil{number}", {f"pupil{number}-{NOTEBOOK_FILENAME}": notebook}
        )
    grade_assignment(assignment)
    return assignment


@pytest.mark.browser
def test_report_and_feedback_render_offline(graded_assignment):
    with open_chromium() as page:
        requests = []
        page.context.set_offline(True)
        page.on("request", lambda request: requests.append(request.url))
        report = write_report(graded_assignment).as_uri()
        page.goto(report)
        assert page.locator(".row:not(.head)").count() == 5
        assert page.locator("#mistakes .pill").all_inner_texts() == ["2 students"]
        assert page.locator("#undiagnosed .pill").all_inner_texts() == ["2 students", "1 student"]
        assert page.locator("figcaption b:visible").all_inner_texts() == [XSS_PAYLOAD]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        page.evaluate("document.querySelectorAll('details').forEach(box => box.open = true)")
        assert "pupil0" in page.inner_text("body")
        page.check("#hide")
        assert "pupil" not in page.inner_text("body")
        page.reload()
        assert "pupil" not in page.inner_text("body")

        mistake = load_results_by_id(graded_assignment)["pupil0"].exercises["gd"].mistake
        feedback = write_feedback(graded_assignment).pages["pupil0"].as_uri()
        page.goto(feedback)
        assert mistake in page.inner_text(".overview")
        assert XSS_PAYLOAD in page.inner_text("#gd") and page.locator("img, script").count() == 0
        assert page.locator("#gd math").first.bounding_box()["width"] > 0
        assert {url for url in requests if not url.startswith("data:")} == {report, feedback}
        assert page.errors == []


@pytest.mark.browser
def test_hide_names_redacts_names_in_code_titles_and_images(assignment):
    answers = {
        "gd": 'def gd(model, w0, step):\n    author = "Zofia Quist"\n    yield w0 * 20271234',
        "agd": "def agd(model, w0, step, momenta):\n    w_zosia = w0\n    yield w_zosia",
        "cgd": "def cgd(model, w0, coordinates):\n    f(quist=1, quist=2)",
        "heavy_ball": "Zofia's answer\ndef heavy_ball(model, w0, step, momentum):\n    yield w0",
    }
    notebook = insert_cells_after(make_solved_notebook(assignment, **answers), "test-gd", "pass")
    added_cell = next(cell for cell in notebook["cells"] if cell["source"] == "pass")
    added_cell["outputs"] = [make_shared_output("Heavy ball, by Zofia")]
    write_submission_files(assignment, "zq", {NOTEBOOK_FILENAME: notebook})
    grade_assignment(assignment)
    names = "zofia", "zosia", "quist", "20271234"
    with open_chromium() as page:
        page.goto(write_report(assignment).as_uri())
        page.evaluate("document.querySelectorAll('.more').forEach(box => box.open = true)")
        assert all(name in page.inner_text("body").lower() for name in names)
        page.check("#hide")
        visible_text = page.inner_text("body")
        assert not any(name in visible_text.lower() for name in names)
        assert "Heavy ball, by …" in visible_text and "name1 = w0\n    yield name1" in visible_text
        # The image is blurred, because it may contain a name.
        image = page.locator("figure img")
        assert "Zofia" not in image.get_attribute("alt")
        assert image.evaluate("image => getComputedStyle(image).filter").startswith("blur")
        page.get_by_text("Show it sharp").click()
        assert image.evaluate("image => getComputedStyle(image).filter") == "none"


def test_anonymizer_keeps_course_vocabulary(main_source):
    students = [StudentResult("417", "Adam Ball", {}), StudentResult("2", "Max Li", {})]
    anonymizer = Anonymizer(main_source, students)
    safe_code = "def adam(model, w0):\n    w_new = np.sqrt(max(w0, 1e-8)) * 0.999 + 2 * 100000"
    assert anonymizer.redact_code(safe_code) == safe_code
    assert (
        anonymizer.redact_code("ball_step = f'{w} 417'  # Adam\n李 = 1")
        == "name1 = f'{w} name2'  \nname3 = 1"
    )
    assert anonymizer.redact_text("Momentum, by Adam Ball") == "Momentum, by … …"


@pytest.mark.browser
def test_feedback_page_labels_manual_grades_and_fits_narrow_viewport(assignment):
    question = next(
        name
        for name, exercise in assignment.source.notebooks[NOTEBOOK_NAME].exercises.items()
        if exercise.is_written
    )
    mistake = next(
        code for kind, _, code in assignment.answer_key.list_examples("gd") if kind == "mistake"
    )
    wide_markdown = "|" + " column |" * 30 + "\n|" + "-|" * 30 + "\n\n$" + "x + " * 80 + "x$"
    answers = {
        "gd": mistake,
        "cgd": "def cgd(model, w0, coordinates):\n    1 / 0",
        question: wide_markdown,
    }
    write_submission_files(
        assignment, "ida", {NOTEBOOK_FILENAME: make_solved_notebook(assignment, **answers)}
    )
    grade_assignment(assignment)
    max_points = assignment.source.exercises["gd"].points
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        for name, points in ("gd", max_points), ("cgd", 0.5), ("agd", 0):
            gradebook.find_grade(
                f"test-{name}", NOTEBOOK_NAME, "gdlab", "ida"
            ).manual_score = points
        gradebook.find_comment(
            question, NOTEBOOK_NAME, "gdlab", "ida"
        ).manual_comment = wide_markdown
        gradebook.db.commit()
    with open_chromium(width=320) as page:
        page.goto(write_feedback(assignment).pages["ida"].as_uri())
        status_labels = [
            page.inner_text(f"#{name} .pill") for name in ("gd", "cgd", "agd", "heavy_ball")
        ]
        assert status_labels == ["✓ full marks", "± set by hand", "± set by hand", "✓ right"]
        row = page.inner_text(".overview tr:has(a[href='#gd'])")
        assert row.split() == f"gd ✓ full marks {max_points:g} / {max_points:g}".split()
        page.evaluate("document.querySelectorAll('details').forEach(box => box.open = true)")
        for width in 320, 390, 780:
            page.set_viewport_size({"width": width, "height": 800})
            for selector in "html", ".overview":
                assert page.locator(selector).evaluate("box => box.scrollWidth <= box.clientWidth")


def test_render_markdown_converts_all_course_formulas_to_mathml(main_source):
    for notebook in main_source.notebooks.values():
        for cell in notebook.content["cells"]:
            if cell["cell_type"] == "markdown":
                assert not re.findall(
                    r'class="math[^>]*>\s*<code>.*|\$', render_markdown(cell["source"])
                )


@pytest.mark.parametrize(
    "text",
    [
        XSS_PAYLOAD,
        r"$\text{<img src=x>}$",
        r"$\nosuch{<img src=x>}$",
        r"$\operatorname{<img>}$",
        r"$\href{javascript:alert(1)}{x}$",
        "[x](javascript:alert(1))",
        "![x](https://example.org/x.png)",
        "\\begin{align}<img src=x>\\end{align}",
        "$" + "{" * 5000 + "x" + "}" * 5000 + "$",
        "$\\sqrt" + "\\sqrt" * 3000 + " x$",
    ],
    ids=lambda text: text[:30],
)
def test_render_markdown_sanitizes_untrusted_input(text):
    assert not re.search(r"<img|</script|href=", render_markdown(text))


def test_render_markdown_keeps_asterisks_between_operands():
    for text in "beta2**k and beta1**k", "2*a*b", "(a)*(b) + w[0]*(d)", "(1 - β)**k, β**(k)":
        assert render_markdown(text) == f"<p>{text}</p>\n"
    assert render_markdown("**Use a*b**, *not* (*c*)") == (
        "<p><strong>Use a*b</strong>, <em>not</em> (<em>c</em>)</p>\n"
    )


def test_collect_shared_plots_limits_count_and_selects_round_robin(assignment, monkeypatch):
    monkeypatch.setattr(gallery, "MAX_PLOT_COUNT", 3)
    valid_output = make_shared_output("Good")
    invalid_output = valid_output | {"data": {"image/png": base64.b64encode(b"<svg/>").decode()}}
    for student, outputs in {
        "a": [valid_output] * 5,
        "b": [valid_output],
        "c": [invalid_output],
    }.items():
        (assignment.course.autograded_directory / student / "gdlab").mkdir(parents=True)
        notebook = json.dumps({"cells": [{"outputs": outputs}]})
        (assignment.course.autograded_directory / student / "gdlab" / NOTEBOOK_FILENAME).write_text(
            notebook
        )
    plots, total = gallery.collect_shared_plots(
        assignment, [StudentResult(key, "", {}) for key in "abc"]
    )
    assert (sorted(plot.student.id for plot in plots), total) == (["a", "a", "b"], 7)


@pytest.mark.parametrize(
    "comment, expected",
    [
        ("a**k, not b**k", "<p>a**k, not b**k</p>"),
        ("**Close:** (a)*(b), x*y", "<p><strong>Close:</strong> (a)*(b), x*y</p>"),
        ("`a**k <= b` if a<b and <i>", "<p><code>a**k &lt;= b</code> if a&lt;b and &lt;i&gt;</p>"),
        ("```\na*b < c*d\n```", "<pre><code>a*b &lt; c*d\n</code></pre>"),
        ("    a*b < c*d", "<pre><code>a*b &lt; c*d\n</code></pre>"),
        ("A ` alone\n\na*b*c `", "<p>A ` alone</p>\n<p>a*b*c `</p>"),
        ("![a](b.png)", '<p>!<a href="b.png">a</a></p>'),
    ],
)
def test_escape_for_jupyter_escapes_html_images_and_operators(comment, expected):
    assert MarkdownIt().render(escape_for_jupyter(comment)).strip() == expected


def test_escape_for_jupyter_preserves_tex():
    assert escape_for_jupyter("$a*b<c$ in ~5 or a*b") == "$a*b< c$ in &#126;5 or a&#42;b"


def test_share_validates_figure_and_title():
    with pytest.raises(ValueError, match="figure first, not NoneType"):
        share(None, "A title")
    with pytest.raises(ValueError, match="needs a title"):
        share(Figure(), " ")
    with pytest.raises(ValueError, match="is empty"):
        share(Figure(), "A title")
