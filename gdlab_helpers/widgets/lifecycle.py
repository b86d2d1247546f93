"""IPython hooks that close an explorer when its cell is rerun, and refresh it after any cell."""

from functools import cache
from typing import Any, Protocol

from IPython.core.getipython import get_ipython


class CellListener(Protocol):
    def close(self) -> None:
        """Called when the cell that created the listener is run again or was deleted."""

    def refresh_if_stale(self) -> None:
        """Called after any cell has run."""


_listeners_by_cell: dict[str, list[CellListener]] = {}


def register_listener(listener: CellListener) -> None:
    """Register `listener` with the running cell. Do nothing outside a Jupyter kernel."""
    shell: Any = get_ipython()
    if hasattr(shell, "kernel"):
        _install_hooks(shell)
        _listeners_by_cell.setdefault(_get_cell_id(shell.get_parent()), []).append(listener)


@cache
def _install_hooks(shell: Any) -> None:
    def close_listeners(info: object) -> None:
        request = shell.get_parent()
        for cell_id in _get_cell_id(request), *request.get("metadata", {}).get("deletedCells", []):
            for listener in _listeners_by_cell.pop(cell_id, []):
                listener.close()

    def refresh_listeners(result: object) -> None:
        for listeners in list(_listeners_by_cell.values()):
            for listener in listeners:
                listener.refresh_if_stale()

    shell.events.register("pre_run_cell", close_listeners)
    shell.events.register("post_run_cell", refresh_listeners)


def _get_cell_id(request: dict[str, Any]) -> str:
    """Return the cell id that JupyterLab or Colab sent in `request`, or else the cell's code."""
    metadata = request.get("metadata", {})
    cell_id = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
    return cell_id or request.get("content", {}).get("code", "")
