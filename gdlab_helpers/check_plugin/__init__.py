"""The `SubjectPlugin` of this course: all check logic that depends on models and solvers."""

import re

from gdlab_runtime.plugin import SubjectPlugin

from ..models import Model
from . import iterate_plot, model_mutations, models, solver_diagnostics

_MODEL_METHOD = re.compile(r"\.(loss|grad|grad_i|grad_coordinate|hessian)\b")
_SOLVER_LOADERS = {"run", "compare"}
_MODEL_LOADERS = {"my_logistic_model", "make_model", "make_problem"}


class GradientDescentPlugin(SubjectPlugin):
    """See `SubjectPlugin` for the documentation of each member."""

    object_types = (Model,)
    state_attributes = "X", "y", "strength", "n_samples", "n_features"
    size_attributes = "n_samples", "n_features"
    implied_answer_prefixes = ("logistic_",)
    similar_names = model_mutations.SIMILAR_NAMES
    diagnosis_messages = solver_diagnostics.MESSAGES

    decode_object = staticmethod(models.decode_model)
    is_solver = staticmethod(solver_diagnostics.is_solver)
    is_stationary = staticmethod(solver_diagnostics.is_stationary)
    diagnose_sequence = staticmethod(solver_diagnostics.diagnose_sequence)
    diagnose_calls = staticmethod(solver_diagnostics.diagnose_calls)
    diagnose_first_update = staticmethod(solver_diagnostics.diagnose_first_update)
    iter_method_calls = staticmethod(model_mutations.iter_method_calls)
    list_operands = staticmethod(model_mutations.list_operands)
    render_plot = staticmethod(iterate_plot.render_iterates)

    def find_implied_reads(self, source: str) -> frozenset[str]:
        # On a check's logistic model, `model.grad` calls the student's `logistic_grad`.
        return frozenset(f"logistic_{method}" for method in _MODEL_METHOD.findall(source))

    def find_loaded_answers(self, words: set[str]) -> set[str]:
        # `run("gd", ...)` loads the solver that it names, so any of the words may be one.
        solver_names = words if words & _SOLVER_LOADERS else set()
        return solver_names | ({"logistic_grad"} if words & _MODEL_LOADERS else set())

    def format_object(self, value: Model) -> str:
        return f"<{value.n_samples} samples, {value.n_features} features>"

    def get_object_size(self, value: Model) -> int:
        return value.X.size


plugin = GradientDescentPlugin()
