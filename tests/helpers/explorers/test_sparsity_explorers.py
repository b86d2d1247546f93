"""The soft thresholding and ℓ1 ball explorers: numerical results and error reporting."""

import numpy as np
import pytest
from exploring import create_mock_kernel, find_paths, set_controls
from pytest import approx

from gdlab_helpers.explorers import explore_l1_ball, explore_threshold


@pytest.fixture(autouse=True)
def run_cell(advanced_source, monkeypatch, tmp_path):
    """A function that executes code in a mock kernel that has the sparsity notebook's solutions."""
    notebook = advanced_source.notebooks["08_sparsity"]
    exercises = notebook.exercises.values()
    solutions = [exercise.solution for exercise in exercises if not exercise.is_written]
    return create_mock_kernel(
        monkeypatch, tmp_path, "\n".join([notebook.setup_cell["source"], *solutions])
    )


def get_points(explorer, name, panel_index=0):
    """Return the points of the path `name`, in the data coordinates of its panel."""
    (path,) = find_paths(explorer, name)
    origin, unit = explorer.scene.panels[panel_index].to_pixels([(0, 0), (1, 1)])
    return (path.points - origin) / (unit - origin)


def render_frame(explorer, start=None, **values):
    """Set `start` and the controls in `values`, and return the SVG."""
    set_controls(explorer, start, **values)
    return explorer.view.frame["svg"]


@pytest.mark.parametrize(
    ("v", "minimiser"), [(2, 1), (1.05, 0.05), (1, 0), (-0.5, 0), (-2.5, -1.5)]
)
def test_explore_threshold_minimiser_matches_soft_threshold(v, minimiser):
    explorer = explore_threshold()
    assert ("the minimum is at 0" in render_frame(explorer, v=v)) == (minimiser == 0)
    cost, curve = get_points(explorer, "cost"), get_points(explorer, "soft_threshold", 1)
    assert get_points(explorer, "minimum")[0] == approx([minimiser, cost[:, 1].min()])
    assert np.interp(v, *curve.T) == approx(minimiser)


def test_explore_threshold_reports_wrong_shape(run_cell):
    run_cell("def soft_threshold(v, threshold): return 0")
    assert "shape (121,) was expected" in explore_threshold().scene.notes[0]


def test_explore_l1_ball_solution_is_sparse_only_for_l1_norm():
    explorer = explore_l1_ball()
    assert "exactly 0" not in render_frame(explorer)
    assert get_points(explorer, "best")[0] == approx([1.25, 0.25])
    assert "w₂ = exactly 0" in render_frame(explorer, radius=1)
    zero_counts = {"projected_gd": 0, "round": 0}
    for view in zero_counts:
        for angle in np.arange(20) * np.pi / 10 + 0.1:
            centre = 2 * np.cos(angle), 2 * np.sin(angle)
            zero_counts[view] += "exactly 0" in render_frame(explorer, centre, view=view)
    assert zero_counts["projected_gd"] >= 10 and zero_counts["round"] == 0


@pytest.mark.parametrize("view", ["projected_gd", "round"])
@pytest.mark.parametrize("centre", [(2, 1), (-1.2, 2), (0.3, -0.4)])
def test_explore_l1_ball_iterates_contour_and_path_agree_on_minimiser(view, centre):
    explorer = explore_l1_ball(view)
    assert "leaves" not in render_frame(explorer, centre, corr=-0.2)
    (minimiser,) = get_points(explorer, "best")
    assert get_points(explorer, "path Projected GD")[-1] == approx(minimiser, abs=1e-3)
    assert np.linalg.norm(get_points(explorer, "touching contour") - minimiser, axis=1).min() < 0.07
    for name, weight in zip(["path of w₁", "path of w₂"], minimiser):
        assert np.interp(1.5, *get_points(explorer, name, 1).T) == approx(weight)


def test_frank_wolfe_reaches_vertex_in_one_update_and_oscillates_in_interior():
    explorer = explore_l1_ball("frank_wolfe")
    render_frame(explorer, radius=0.8)
    assert get_points(explorer, "path Frank-Wolfe")[1:] == approx(np.tile([0.8, 0], (30, 1)))
    render_frame(explorer, (0.5, 0.3), radius=1.5)
    updates = np.diff(get_points(explorer, "path Frank-Wolfe"), axis=0)
    assert np.sum(np.sum(updates[1:] * updates[:-1], axis=1) < 0) > 15


def test_explore_l1_ball_reports_infeasible_iterates(run_cell):
    run_cell("def project_l1_ball(v, radius): return v")
    assert "Projected GD leaves the ball" in render_frame(explore_l1_ball())
    with pytest.raises(ValueError, match="view must be one of"):
        explore_l1_ball("square")
