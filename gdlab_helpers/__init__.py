"""The public API of the gdlab notebooks. Each name imports its module on first access."""

import sys
from importlib import import_module
from typing import Any

if sys.version_info < (3, 13):  # noqa: UP036
    raise ImportError(f"These notebooks need Python 3.13 or later, not {sys.version.split()[0]}.")

# Maps each explorer function to its module in explorers/.
_EXPLORERS = {
    "explore_adaptive": "adaptive",
    "explore_bfgs": "bfgs",
    "explore_data": "data",
    "explore_l1_ball": "l1_ball",
    "explore_line_search": "line_search",
    "explore_momentum": "momentum",
    "explore_noise": "noise",
    "explore_sharpness": "sharpness",
    "explore_step_size": "step_size",
    "explore_threshold": "threshold",
    "playground": "landscapes",
    "race": "racing",
}
_EXPORTS_BY_MODULE = {
    "gdlab_runtime.api.check": ["check"],
    "gdlab_runtime.api.hand_in": ["hand_in"],
    "gdlab_runtime.api.progress": ["progress"],
    "gdlab_runtime.api.share": ["share"],
    ".datasets": ["load_csv", "load_dataset", "standardise"],
    ".explorers": list(_EXPLORERS),
    ".inspection": ["inspector"],
    ".lasso": ["ModelL1Ball", "ModelLasso"],
    ".methods": ["add_method"],
    ".models": ["LogisticBase", "MiniBatch", "ModelLinReg"],
    ".networks": ["Classifier", "HeldOut", "Network", "digits_networks", "wave_network"],
    ".optima": ["optimum"],
    ".plots": [
        "panels",
        "plot_curves",
        "plot_gaps",
        "plot_heat_map",
        "plot_losses",
        "plot_weights",
    ],
    ".problems": [
        "federated_problem",
        "flat_problem",
        "make_model",
        "make_problem",
        "my_logistic_model",
        "outlier_problem",
    ],
    ".runs": ["compare", "curve", "kindly", "run"],
    ".simulation": ["simu_linreg", "simu_logreg", "sparse_weights"],
    ".tables": ["table"],
    ".tuning": ["last_values"],
    "gdlab_runtime.api.my_work": ["my_work"],
}
_MODULE_BY_EXPORT = {name: module for module, names in _EXPORTS_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_BY_EXPORT)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"gdlab_helpers has no {name!r}")
    # Not cached, because an explorer's value depends on the context's `explorers_enabled`.
    return getattr(import_module(_MODULE_BY_EXPORT[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
