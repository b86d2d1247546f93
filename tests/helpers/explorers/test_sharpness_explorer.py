"""The sharpness explorer, tested without a browser."""

import numpy as np
import pytest
from exploring import find_paths, get_svg_text
from pytest import approx

from gdlab_helpers import explore_sharpness
from gdlab_runtime import context
from gdlab_runtime.api.my_work import UnavailableAnswer

REQUIRED_ANSWERS = "backprop", "clipped_sgd", "sharpness"


@pytest.fixture
def answers(advanced_source):
    solutions = dict(advanced_source.solutions)
    with context.use_context(context.RuntimeContext(get_solution=solutions.__getitem__)):
        yield solutions


def render_with_step_size(step, explorer=None):
    explorer = explorer or explore_sharpness()
    explorer.controls["step"].value = step
    explorer.draw_remaining_frames()
    return explorer


def get_pixel_ys(explorer, name):
    """Return the y coordinates of the path `name`, in pixels from the top."""
    paths = find_paths(explorer, name)
    return paths[0].points[:, 1] if paths else np.empty(0)


def test_sharpness_converges_to_stability_threshold_until_divergence(answers):
    explorer = render_with_step_size(0.1)
    assert "sharpness 11.7 at update 600" in get_svg_text(explorer)
    assert "2/γ = 20, above the picture" in get_svg_text(explorer)
    assert (np.diff(get_pixel_ys(explorer, "loss")) > 0).all()
    for step in 0.2, 0.25, 0.3, 0.4:
        render_with_step_size(step, explorer)
        assert get_pixel_ys(explorer, "sharpness")[-1] == approx(
            get_pixel_ys(explorer, "edge")[0], abs=3
        )
        assert (
            np.diff(get_pixel_ys(explorer, "loss")) < 0
        ).any() and "diverges" not in get_svg_text(explorer)
    assert "diverges" in get_svg_text(render_with_step_size(1, explorer))


@pytest.mark.parametrize("missing", [REQUIRED_ANSWERS, *([name] for name in REQUIRED_ANSWERS)])
def test_explore_sharpness_reports_missing_answers_until_defined(answers, missing):
    solutions = dict(answers)
    answers |= {name: UnavailableAnswer(name) for name in missing}
    explorer = render_with_step_size(0.25)
    assert set(explorer.scene.notes) == {f"`{name}` is not written yet." for name in missing}
    assert len(get_pixel_ys(explorer, "loss")) == (601 if missing == ["sharpness"] else 1)
    answers |= solutions
    explorer.refresh()
    explorer.draw_remaining_frames()
    assert not explorer.scene.notes and "sharpness 8.02 at update 600" in get_svg_text(explorer)


def test_explore_sharpness_reports_non_scalar_result(answers):
    answers["sharpness"] = lambda model, w, v0, n_iterations: v0
    assert "Your `sharpness`: It must return one number" in get_svg_text(render_with_step_size(0.1))
