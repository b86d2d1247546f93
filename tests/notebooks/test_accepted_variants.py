"""Tests that answers read from a plot are the same for every accepted variant of a solver."""

from copy import copy

import pytest
from experiments import count_passes_to_tolerance, fit_slope, get_curve_value_at, open_experiments

from gdlab.answer_key import AnswerKey


@pytest.fixture
def variant_sources(main_source, advanced_source):
    """A function that yields the assignment source with each accepted variant as its solution."""
    assignment_sources = main_source, advanced_source

    def iter_variant_sources(name):
        source = next(candidate for candidate in assignment_sources if name in candidate.exercises)
        key = AnswerKey(source.directory.parent.parent / "answer_key", source, seed=0)
        variant_code = {
            label: code for kind, label, code in key.list_examples(name) if kind == "variant"
        }
        assert variant_code
        for code in variant_code.values():
            namespace = source.notebooks[source.exercises[name].notebook_name].build_namespace()
            exec(code, namespace)
            variant_source = copy(source)
            variant_source.solutions = source.solutions | {name: namespace[name]}
            yield variant_source

    return iter_variant_sources


def test_agd_variants_preserve_method_ranking(variant_sources):
    for source in variant_sources("agd"):
        with open_experiments(source, "04_stochastic", 0) as runner:
            namespace = runner("plot-first-passes")
        for n_passes in *range(1, 6), *range(20, 41):
            winner = min(
                namespace.traces, key=lambda trace, k=n_passes: get_curve_value_at(trace, k)
            )
            assert winner.label.lower() == namespace.leader(n_passes)
        with open_experiments(source, "06_comparison", 0) as runner:
            namespace = runner("experiment-d", "experiment-g")
        for strength, traces in zip((0.001, 0.1), namespace.results.values()):
            winner = min(traces[:3], key=lambda trace: count_passes_to_tolerance(trace, 1e-10))
            assert winner.label == namespace.best_momentum(strength)


@pytest.mark.parametrize("name", ["sag", "saga", "svrg"])
def test_variance_reduction_variants_converge_linearly(variant_sources, name):
    for source in variant_sources(name):
        with open_experiments(source, "06_comparison", 0) as runner:
            namespace = runner()
            model = namespace.make_problem(n_samples=300, n_features=15)
            trace = namespace.run(name, model, 50, step=1 / (3 * model.lip_max()))
        assert fit_slope(trace, 25) < -0.06


def test_muon_variants_preserve_momentum_tuning_results(
    variant_sources,
):
    best_peaks = set()
    for source in variant_sources("muon"):
        with open_experiments(source, "09_networks", 0) as runner:
            namespace = runner("enter-sgd", "enter-adamw", "enter-muon", "plot-tuning")
        tuning = {sweep.label: dict(zip(sweep.x, sweep.y)) for sweep in namespace.sweeps}
        momentum, adamw = tuning["Momentum"], tuning["AdamW"]
        assert momentum[0.03] > 5 * adamw[0.03]
        assert 0.5 < min(momentum.values()) / min(adamw.values()) < 2
        best_peaks.add(min(momentum, key=momentum.get))
    assert best_peaks == {0.3, 3} and max(namespace.peaks) > 3
