"""The course's plots. Pass `ax=` to a curve plot to draw it in one of `panels(...)`."""

from .convergence import plot_gaps, plot_losses
from .curves import plot_curves
from .figures import panels
from .heat_map import plot_heat_map
from .weights import plot_weights

__all__ = ["panels", "plot_curves", "plot_gaps", "plot_heat_map", "plot_losses", "plot_weights"]
