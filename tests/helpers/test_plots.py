"""Tests of figures: labels, colours, dash patterns, step curves, panels and captions."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from pytest import approx

from gdlab_helpers import compare, make_problem, panels, plot_gaps, plot_losses, run
from gdlab_helpers.methods import METHODS
from gdlab_helpers.runs import Curve, Trace
from gdlab_runtime import context

X = np.arange(41.0)


@pytest.fixture(autouse=True)
def solution_context(main_source):
    with context.use_context(
        context.RuntimeContext(get_solution=main_source.solutions.__getitem__)
    ):
        yield
    plt.close("all")


@pytest.fixture
def model():
    return make_problem("linear", 30, 4)


def get_lines_by_label(ax):
    return dict(zip(*reversed(ax.get_legend_handles_labels())))


def get_caption():
    return " ".join(plt.gcf().texts[0].get_text().split())


@pytest.mark.parametrize("seed, n_panels", [(0, 1), (1, 2), (2, 3)])
def test_labels_do_not_overlap_each_other_or_next_panel(seed, n_panels):
    rng = np.random.default_rng(seed)
    axes = panels(*["a title"] * n_panels, sharey=True)
    for ax in axes:
        # Some curves end at the same point, and some leave the axes at the bottom or the top.
        rates = rng.choice([-0.5, 0.01, 0.011, 0.3, 1.5, 1.6], size=7)
        curves = [
            Curve(f"setting {i}", X, np.exp(-rate * X), recorded=True)
            for i, rate in enumerate(rates)
        ]
        plot_gaps(curves, ax=ax)
    axes[0].set_ylim(1e-10, 100)
    plt.gcf().canvas.draw()
    boxes = [text.get_window_extent() for ax in axes for text in ax.texts]
    assert len(boxes) == 7 * n_panels
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    for ax, neighbour in zip(axes, axes[1:]):
        assert max(text.get_window_extent().x1 for text in ax.texts) < neighbour.bbox.x0
    assert max(box.x1 for box in boxes) < plt.gcf().bbox.x1


def test_label_is_near_last_visible_point_of_curve():
    plot_gaps([Curve("slow", X, np.exp(-0.1 * X)), Curve("fast", X, 10**-X)])
    ax = plt.gca()
    ax.set_ylim(1e-10, 1)
    ax.figure.canvas.draw()
    for text, end in zip(ax.texts, [(40, np.exp(-4)), (10, 1e-10)], strict=True):
        assert text.get_window_extent().padded(25).contains(*ax.transData.transform(end))


def test_methods_have_unique_colours_and_solid_lines():
    assert len({method.style.colour for method in METHODS.values()}) == len(METHODS)
    assert not any(method.style.dash for method in METHODS.values())


def test_plot_gaps_assigns_consistent_colours_across_panels(model):
    heavy_ball_traces = [
        run("heavy_ball", model, 5, f"β = {beta}", momentum=beta) for beta in (0, 0.3, 0.6)
    ]
    left, right = panels("", "")
    plot_gaps([run("gd", model, 5), *heavy_ball_traces], ax=left)
    plot_gaps(heavy_ball_traces[::-1], ax=right)
    colours = {label: line.get_color() for label, line in get_lines_by_label(left).items()}
    assert colours["GD"] == METHODS["gd"].style.colour
    assert all(
        line.get_color() == colours[label] for label, line in get_lines_by_label(right).items()
    )
    hues = sorted(rgb_to_hsv(to_rgb(colour))[0] for colour in colours.values())
    assert min(np.diff(hues)) > 0.1
    assert not any(line.is_dashed() for line in left.lines)


def test_plot_gaps_splits_many_methods_into_family_panels(model):
    plot_gaps(compare(model, n_passes=3))
    labels_by_panel = [list(get_lines_by_label(ax)) for ax in plt.gcf().axes]
    assert [len(labels) for labels in labels_by_panel] == [5, 5, 6, 2]
    assert labels_by_panel[1] == ["SGD", "Averaged SGD", "SAG", "SAGA", "SVRG"]
    assert "Heavy ball: γ = 1/L, β = 0.7." in get_caption()
    assert "SAGA: γ = 1/(3 L_max)." in get_caption()


def test_caption_lists_effective_settings(model):
    for ax, step in zip(panels("Short", "Long"), (0.01, 0.02)):
        plot_gaps(compare(model, ["saga"], 2, step=step), ax=ax)
    assert get_caption() == "SAGA (Short): γ = 0.01. SAGA (Long): γ = 0.02."
    trace = run("adam", model, 2, batch_size=5, beta1=0.5)
    assert trace.settings == "γ = 0.1, β₁ = 0.5, β₂ = 0.999, ε = 1e-8, batch = 5"
    assert run("gd", model, 2, step=lambda job: 1 / (4 * job.n_passes)).settings == "γ = 0.125"


def test_plot_gaps_draws_step_only_for_expensive_iteration(model):
    newton, gd = run("newton", model, 7), run("gd", model, 8, per_pass=0.25)
    plot_gaps([newton, gd])
    newton_line, gd_line = get_lines_by_label(plt.gca()).values()
    assert newton_line.get_xdata().tolist() == [0, 5, 5, 7]
    assert newton_line.get_ydata() == approx(newton.gaps[[0, 0, 1, 1]])
    assert gd_line.get_xdata().tolist() == [0, 4, 8]


@pytest.mark.parametrize("shift, scale", [(0, "log"), (5, "linear"), (-3, "linear")])
def test_plots_show_full_loss_range_if_optimum_is_unknown(shift, scale):
    losses = np.exp(-0.2 * X) + shift
    traces = [Trace("a", X, losses), Trace("b", X, losses - shift, least=shift)]
    for plot in plot_losses, plot_gaps:
        plot(traces)
        ax = plt.gca()
        assert all(line.get_ydata() == approx(losses) for line in ax.lines)
        assert ax.get_ylim()[0] < losses.min() and losses.max() < ax.get_ylim()[1]
    assert (ax.get_ylabel(), ax.get_yscale()) == ("loss f(w)", scale)


@pytest.mark.parametrize("depth, is_visible", [(1e-16, False), (1e-9, True), (0.5, True)])
def test_plot_gaps_shows_negative_gap_beyond_rounding_error(depth, is_visible):
    left, right = panels("", "", sharey=True)
    plot_gaps([Curve("below", X, 10**-X - depth)], ax=left)
    plot_gaps([Curve("above", X, 10**-X)], ax=right)
    assert (left.get_ylim()[0] < -depth) == is_visible
    assert left.get_yscale() == ("symlog" if is_visible else "log")


def test_plot_gaps_shows_run_that_starts_at_optimum():
    plot_gaps([Curve("leaves", X, 0.02 * (X > 0))])
    assert plt.gca().get_ylim()[1] > 0.02
