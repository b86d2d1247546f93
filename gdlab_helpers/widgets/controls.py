"""Factories for the ipywidgets controls of the explorers."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from ipywidgets import Dropdown, FloatSlider, SelectionSlider

NO_METHOD = "nothing", ""  # The dropdown option that selects no method.


def make_slider(label: str, value: float, low: float, high: float, step: float) -> FloatSlider:
    """Return a slider from `low` to `high` whose readout shows all the decimals of `step`."""
    decimals = max(2, len(np.format_float_positional(step).partition(".")[2]))
    return FloatSlider(
        value, min=low, max=high, step=step, description=label, readout_format=f".{decimals}f"
    )


def make_selector(label: str, value: float, values: Iterable[float]) -> SelectionSlider:
    """Return a slider that selects one of `values`, which need not be evenly spaced."""
    options = [(f"{number:g}", number) for number in values]
    slider = SelectionSlider(options=options, value=value, description=label)
    return slider.add_class("gdlab-selector")


def make_dropdown(label: str, value: str, options: Iterable[tuple[str, str]]) -> Dropdown:
    """Return a dropdown of (label, value) `options`. ipywidgets 7 would warn about a dict."""
    return Dropdown(options=list(options), value=value, description=label)


def make_log_range(low: int, high: int) -> list[float]:
    """Return the series 1, 2, 5, 10, 20, ... from 10^`low` to 10^`high`."""
    return [float(f"{m}e{e}") for e in range(low, high + 1) for m in (1, 2, 5)][:-2]


def select_nearest_value(slider: SelectionSlider, text: str) -> None:
    """Select the option of `slider` nearest to the number in `text`. Ignore non-numeric `text`."""
    with suppress(ValueError):
        values = np.array([value for _, value in slider.options])
        number = np.clip(float(text.replace(",", ".")), values.min(), values.max())
        if not np.isnan(number):
            slider.index = int(np.abs(values - number).argmin())
