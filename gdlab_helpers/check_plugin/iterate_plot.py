"""Plots a solver's actual and expected iterates as a small SVG."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .solver_diagnostics import get_w0

if TYPE_CHECKING:
    from gdlab_runtime.checks.comparison import CaseRun
    from gdlab_runtime.checks.difference import ValueDifference
    from gdlab_runtime.checks.reference import ExerciseReference

_WIDTH, _HEIGHT, _MARGIN, _LEGEND_HEIGHT = 270, 140, 14, 18
_EXPECTED_COLOUR, _ACTUAL_COLOUR = "#2f8fd0", "#e08a00"
_MAX_EXTENSION = 2  # The maximum extension of the axes, in ranges of the expected iterates.


def render_iterates(
    reference: ExerciseReference, runs: list[CaseRun], difference: ValueDifference | None
) -> str:
    """Plot the two weights with the largest range. Return "" if `runs` cannot be plotted."""
    if difference and difference.case_index >= reference.ordinary_case_count:
        difference = None  # Edge cases are not plotted.
    case_index = difference.case_index if difference else 0
    w0 = get_w0(reference, case_index)
    expected = _build_trajectory(w0, reference.find_nearest_output(runs).runs[case_index])
    actual = _build_trajectory(w0, runs[case_index])
    if len(actual) < 2 or w0.size < 2 or not runs[case_index].is_generator:
        return ""
    axes = np.sort(np.argsort(-np.ptp(expected, axis=0))[:2])
    expected, actual = _to_pixels(expected[:, axes], actual[:, axes])
    marker = ""
    if difference and difference.value_index + 1 < len(actual):
        x, y = actual[difference.value_index + 1]
        marker = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="7" fill="none" stroke="currentColor"/>'
    (x0, y0), legend_y = expected[0], _HEIGHT + _LEGEND_HEIGHT - 4
    return (
        f'<svg width="{_WIDTH}" height="{_HEIGHT + _LEGEND_HEIGHT}" role="img" font-size="11" '
        'fill="currentColor" aria-label="Your iterates beside the expected ones">'
        f'<svg width="{_WIDTH}" height="{_HEIGHT}">'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#8888"/>'
        f"{_render_polyline(expected, _EXPECTED_COLOUR, 4, 0.5)}"
        f"{_render_polyline(actual, _ACTUAL_COLOUR, 1.3, 1)}{marker}"
        f'<rect x="{x0 - 3:.1f}" y="{y0 - 3:.1f}" width="6" height="6"/>'
        f'<text x="{_WIDTH - 4}" y="{_HEIGHT - 4}" text-anchor="end" opacity=".7">'
        f'w[{axes[0]}]</text><text x="4" y="12" opacity=".7">w[{axes[1]}]</text></svg>'
        f'<text y="{legend_y}">■ w0 <tspan dx="6" fill="{_EXPECTED_COLOUR}">▬</tspan> expected '
        f'<tspan dx="6" fill="{_ACTUAL_COLOUR}">●</tspan> yours'
        + ('<tspan dx="8">○ first to differ</tspan>' if marker else "")
        + "</text></svg>"
    )


def _build_trajectory(w0: np.ndarray, run: CaseRun) -> np.ndarray:
    """Return `w0`, then the iterates of `run` before the first that cannot be plotted."""
    points = [w0]
    for w in run.values:
        if not isinstance(w, np.ndarray) or w.shape != w0.shape or not (np.abs(w) < 1e6).all():
            break
        points.append(w)
    return np.array(points)


def _to_pixels(expected: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert both trajectories to pixel coordinates."""
    extension = _MAX_EXTENSION * np.ptp(expected, axis=0)
    clipped = np.clip(actual, expected.min(axis=0) - extension, expected.max(axis=0) + extension)
    visible = np.vstack([expected, clipped])
    low, span = visible.min(axis=0), np.maximum(np.ptp(visible, axis=0), 1e-9)
    origin = np.array([_MARGIN, _HEIGHT - _MARGIN - 4])
    scale = np.array([_WIDTH - 2 * _MARGIN, 2 * _MARGIN + 8 - _HEIGHT]) / span
    return origin + (expected - low) * scale, origin + (actual - low) * scale


def _render_polyline(points: np.ndarray, colour: str, width: float, opacity: float) -> str:
    vertices = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{width + 0.8}"/>' for x, y in points[1:])
    return (
        f'<g fill="{colour}" opacity="{opacity}"><polyline points="{vertices}" fill="none" '
        f'stroke="{colour}" stroke-width="{width}" stroke-linejoin="round"/>{dots}</g>'
    )
