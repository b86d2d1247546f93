"""The edge of stability: the sharpness of a network's loss during gradient descent."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gdlab_runtime.api.my_work import UnavailableAnswer
from gdlab_runtime.exceptions import LabError

from ..inspection import Inspector
from ..methods import METHODS, Method
from ..networks import wave_network
from ..style import THEORY
from ..widgets import Answer, AnswerRunner, ControlValues, Explorer, Panel, Scene
from ..widgets.controls import make_selector
from .plotting import LEFT_BOX, RIGHT_BOX

_REQUIRED_ANSWERS = "backprop", "clipped_sgd", "sharpness"
_STEP_SIZES = 0.05, 0.1, 0.125, 0.15, 0.175, 0.2, 0.225, 0.25, 0.275, 0.3, 0.35, 0.4, 0.5, 0.7, 1
_UPDATE_COUNT = 600
_UPDATES_PER_FRAME = 20  # A complete run in one frame would make the slider unresponsive.
_SHARPNESS_INTERVAL = 20  # The number of updates between two measurements.
_POWER_ITERATIONS = 20
_METHOD = Method("Your `clipped_sgd`", METHODS["gd"].style, "clipped_sgd", limit=1e9)


@dataclass
class _TrainingState:
    """The history of a run that is computed incrementally."""

    iterates: list[np.ndarray]
    losses: list[float]
    sharpnesses: list[float] = field(default_factory=list)
    diverged: bool = False

    @property
    def is_finished(self) -> bool:
        return self.diverged or len(self.iterates) > _UPDATE_COUNT


def explore_sharpness() -> Explorer:
    """Train a small network with your `clipped_sgd`, on the full batch and without clipping."""
    network = wave_network()
    start = network.start(0)
    states: dict[object, _TrainingState] = {}

    def measure_sharpness(state: _TrainingState, sharpness: Answer) -> None:
        for w in state.iterates[::_SHARPNESS_INTERVAL][len(state.sharpnesses) :]:
            # The weights are a good initial vector for the power iteration.
            value = sharpness(network, w.copy(), w.copy(), _POWER_ITERATIONS)
            if value is None or np.size(value) != 1:
                raise LabError("It must return one number.")
            state.sharpnesses.append(float(np.squeeze(value)))

    def draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
        scene = Scene(354)
        answers = {name: runner.resolve_answer(scene.notes, name) for name in _REQUIRED_ANSWERS}
        for name, answer in answers.items():
            # Calling an unavailable answer raises its reason, so that all are reported together.
            if isinstance(answer, UnavailableAnswer):
                runner.call_function(scene.notes, name, answer)
        key = values.step, *answers.values()
        state = states.setdefault(key, _TrainingState([start], [network.loss(start)]))
        run, w = Inspector(network, _UPDATES_PER_FRAME), state.iterates[-1]
        steps = np.full(_UPDATES_PER_FRAME, values.step)
        if not state.is_finished and runner.run_method(scene.notes, _METHOD, run, w, steps=steps):
            state.iterates += run.iterates[1:]
            state.losses += run.objectives[1:]
            state.diverged = run.diverged or run.objectives[-1] > 1e3 * state.losses[0]
            scene.is_incomplete = not state.is_finished
        if sharpness := answers["sharpness"]:
            measure = partial(measure_sharpness, state, sharpness)
            runner.call_function(scene.notes, "Your `sharpness`", measure, answer=sharpness)
        _draw_training(scene, state, values.step)
        return scene

    controls = {"step": make_selector("step γ", 0.15, _STEP_SIZES)}
    return Explorer("The edge of stability", draw_scene, controls)


def _draw_training(scene: Scene, state: _TrainingState, step: float) -> None:
    colour, xlim, threshold = _METHOD.style.colour, (0, _UPDATE_COUNT), 2 / step
    sharpness_panel = Panel(scene, LEFT_BOX, xlim, (0, 15), ("Sharpness", "update", "sharpness"))
    loss_panel = Panel(scene, RIGHT_BOX, xlim, (1e-4, 100), ("Loss", "update", "f(w)"), log=True)
    sharpness_panel.plot_xy(xlim, (threshold, threshold), dash=THEORY, name="edge")
    suffix = ", above the picture" if threshold > sharpness_panel.ylim[1] else ""
    scene.add_legend(54, scene.height - 28, f"2/γ = {threshold:.3g}{suffix}", dash=THEORY)
    loss_panel.plot_xy(np.arange(len(state.losses)), state.losses, colour, width=1.2, name="loss")
    if state.sharpnesses:
        updates = _SHARPNESS_INTERVAL * np.arange(len(state.sharpnesses))
        sharpness_panel.plot_xy(updates, state.sharpnesses, colour, name="sharpness")
        label = f"gradient descent: sharpness {state.sharpnesses[-1]:.3g} at update {updates[-1]}"
        scene.add_legend(54, scene.height - 10, label, colour)
    if state.diverged:
        loss_panel.add_annotation("diverges", colour)
