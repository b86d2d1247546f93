"""Progress indicators for a notebook. Each is cleared when its block ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from time import monotonic

_REFRESH_INTERVAL_SECONDS = 0.25


@contextmanager
def show_progress_bar(
    label: str, total: float, is_enabled: bool
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by an amount, out of `total`."""
    from IPython import get_ipython
    from IPython.display import HTML, DisplayHandle

    handle, is_displayed = DisplayHandle(), False
    completed, next_refresh_time = 0.0, monotonic() + _REFRESH_INTERVAL_SECONDS

    def update_bar(amount: float) -> None:
        nonlocal completed, next_refresh_time, is_displayed
        completed += amount
        if is_enabled and monotonic() >= next_refresh_time and get_ipython():
            bar = HTML(f'<progress max="{total}" value="{completed}"></progress> {escape(label)}')
            (handle.update if is_displayed else handle.display)(bar)
            is_displayed, next_refresh_time = True, monotonic() + _REFRESH_INTERVAL_SECONDS

    try:
        yield update_bar
    finally:
        if is_displayed:
            handle.update(HTML(""))


@contextmanager
def show_status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the text of a status line."""
    from IPython import get_ipython
    from IPython.display import HTML, display

    handle = display(HTML(""), display_id=True) if get_ipython() else None

    def set_status(text: str) -> None:
        if handle:
            handle.update(HTML(escape(text)))

    try:
        yield set_status
    finally:
        set_status("")
