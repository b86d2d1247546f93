"""Small neural networks that implement the model protocol, using the student's `backprop`."""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from gdlab_runtime.api.my_work import load_answer
from gdlab_runtime.exceptions import LabError

from .datasets import load_dataset
from .models import ModelLinReg, validate_shape

_TRAINING_DIGIT_COUNT = 768


class Network:
    """A multilayer perceptron: tanh layers, a linear output layer, and half the squared error.

    The weights of all layers are stored in one flat vector of `n_features` entries. There are no
    biases: a column of ones in X acts as the bias of the first layer. `gdlab_helpers.protocols`
    documents the methods.

    Args:
        X: the inputs, one row for each sample.
        y: the targets, one for each row of X.
        hidden: the number of units in each hidden layer.
        strength: the weight λ of the penalty λ/2 · ‖w‖², 0 or more.
    """

    def __init__(
        self, X: ArrayLike, y: ArrayLike, hidden: Sequence[int], strength: float = 0
    ) -> None:
        data = ModelLinReg(X, y, strength)  # Validates X, y and strength.
        self.X, self.y, self.strength = data.X, data.y, data.strength
        self.n_samples = data.n_samples
        if np.ndim(hidden) != 1 or not all(_is_positive_integer(width) for width in hidden):
            raise ValueError(f"hidden must list positive integers, as in [32], not {hidden!r}")
        self.widths = (data.n_features, *map(int, hidden), self._count_outputs())
        self.n_features = sum(rows * columns for rows, columns in pairwise(self.widths))

    def __repr__(self) -> str:
        size = f"{self.n_samples} samples, layers {'-'.join(map(str, self.widths))}"
        return f"{type(self).__name__}({size}, {self.n_features} weights)"

    def split(self, w: np.ndarray) -> list[np.ndarray]:
        """Return the flat vector `w` as one matrix per layer, of shape (inputs, outputs)."""
        validate_shape("w", w, self.n_features)
        layers, remaining_weights = [], np.asarray(w)
        for rows, columns in pairwise(self.widths):
            layers.append(remaining_weights[: rows * columns].reshape(rows, columns))
            remaining_weights = remaining_weights[rows * columns :]
        return layers

    def join(self, layers: Sequence[ArrayLike]) -> np.ndarray:
        """Return the matrices `layers` as one flat vector: the inverse of `split`."""
        return self._flatten_layers(layers, "`join` takes")

    def start(self, seed: int = 0) -> np.ndarray:
        """Return random initial weights for `seed`, with variance 1 / fan-in in each layer."""
        # Independent of the random streams that draw batches and samples with the same seed.
        rng = np.random.default_rng([seed, 2])
        return self.join(
            [rng.normal(0, shape[0] ** -0.5, shape) for shape in pairwise(self.widths)]
        )

    def least(self) -> None:
        """Return None: the optimal value is unknown, so runs show the loss instead of the gap."""

    def scores(self, w: np.ndarray) -> np.ndarray:
        """Return the output of the last layer for the weights `w`, one row per sample."""
        return _run_forward_pass(self.split(w), self.X)[-1]

    def loss(self, w: np.ndarray) -> float:
        sample_losses = self._compute_sample_losses(self.scores(w))
        return float(sample_losses.mean() + self.strength * np.dot(w, w) / 2)

    def grad(self, w: np.ndarray) -> np.ndarray:
        w = np.array(w, dtype=float)  # Copy, so that `backprop` cannot modify the caller's array.
        layers = self.split(w)
        *inputs, scores = _run_forward_pass(layers, self.X.copy())
        score_gradients = self._compute_loss_derivative(scores) / self.n_samples
        gradients = load_answer("backprop")(layers, inputs, score_gradients)
        return self._flatten_layers(gradients, "`backprop` must return") + self.strength * w

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        return self.subset(np.array([i])).grad(w)

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        return self.grad(w)[j]

    def hessian(self, w: np.ndarray) -> np.ndarray:
        """Return the Hessian by central differences. It costs two gradients per weight."""
        shift = 1e-5
        offsets = shift * np.eye(len(w))
        differences = [self.grad(w + offset) - self.grad(w - offset) for offset in offsets]
        rows = np.array(differences) / (2 * shift)
        return (rows + rows.T) / 2

    def lip(self) -> NoReturn:
        """Raise `LabError`: the gradient of a network has no global Lipschitz constant."""
        raise LabError(
            "A network has no Lipschitz constant, since its curvature depends on its weights. "
            "So there is no default step: give one, as in `step=0.1` (for SGD, `steps=`)."
        )

    lip_max = lip_samples = lip

    def lip_coordinates(self) -> NoReturn:
        """Raise `LabError`: a network has no coordinate-wise Lipschitz constants."""
        raise LabError(
            "A network has no Lipschitz constant for each weight, since its curvature depends on "
            "its weights. So `cgd` and `optimum` do not apply: run a method that takes a step."
        )

    def subset(self, rows: np.ndarray | slice) -> Self:
        """Return a copy restricted to the samples `rows`: indices, a boolean mask or a slice."""
        subnetwork = copy(self)
        subnetwork.X, subnetwork.y = self.X[rows], self.y[rows]
        subnetwork.n_samples = len(subnetwork.y)
        return subnetwork

    def _flatten_layers(self, layers: Any, message_prefix: str) -> np.ndarray:
        expected = list(pairwise(self.widths))
        is_list = isinstance(layers, list | tuple | np.ndarray)
        actual = [np.shape(layer) for layer in layers] if is_list else layers
        if actual != expected:
            raise LabError(
                f"{message_prefix} a list of matrices of shapes {expected}, not {actual!r:.80}."
            )
        return np.concatenate(layers, axis=None)

    def _count_outputs(self) -> int:
        return 1

    def _compute_sample_losses(self, scores: np.ndarray) -> np.ndarray:
        return (scores[:, 0] - self.y) ** 2 / 2

    def _compute_loss_derivative(self, scores: np.ndarray) -> np.ndarray:
        """Return the derivative of each sample's loss with respect to its scores."""
        return scores - self.y[:, None]


class Classifier(Network):
    """A `Network` with one output per class. The targets are 0, 1, 2, ...

    The loss is the cross-entropy: the negative log of the true class's softmax probability.
    """

    def error_rate(self, w: np.ndarray) -> float:
        """Return the fraction of the samples that the weights `w` misclassify."""
        return float(np.mean(self.scores(w).argmax(axis=1) != self.y))

    def _count_outputs(self) -> int:
        if (self.y < 0).any() or (self.y % 1).any():
            labels = np.unique(self.y)[:5].tolist()
            raise ValueError(f"classes must be numbered 0, 1, 2, ..., but y contains {labels}")
        return int(self.y.max()) + 1

    def _compute_sample_losses(self, scores: np.ndarray) -> np.ndarray:
        return -_compute_log_softmax(scores)[np.arange(self.n_samples), self.y.astype(int)]

    def _compute_loss_derivative(self, scores: np.ndarray) -> np.ndarray:
        one_hot_labels = self.y[:, None] == np.arange(self.widths[-1])
        return np.exp(_compute_log_softmax(scores)) - one_hot_labels


class HeldOut:
    """A view of `network` with the same gradients, whose `loss` is the held-out error in percent.

    A run on it measures generalisation. Do not use it with a solver that calls `loss`, such as a
    line search.

    Args:
        network: the classifier, on the training set.
        held_out: the same classifier, on the held-out set.
    """

    def __init__(self, network: Classifier, held_out: Classifier) -> None:
        self.network, self.held_out = network, held_out

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "network"), name)

    def loss(self, w: np.ndarray) -> float:
        return 100 * self.held_out.error_rate(w)


def digits_networks(hidden: Sequence[int] = (24, 24)) -> tuple[Classifier, Classifier]:
    """Return a digit classifier on 768 training images, and the same on 1029 held-out images.

    Args:
        hidden: the number of units in each hidden layer.
    """
    pixels, digits = load_dataset("digits")
    network = Classifier(pixels / 16, digits, hidden)
    order = np.random.default_rng(0).permutation(network.n_samples)
    training_rows, held_out_rows = np.split(order, [_TRAINING_DIGIT_COUNT])
    return network.subset(training_rows), network.subset(held_out_rows)


def wave_network() -> Network:
    """Return a network that fits 20 points of a sine wave. Its inputs are x and the constant 1."""
    x = np.linspace(-2, 2, 20)
    return Network(np.column_stack([x, np.ones_like(x)]), 3 * np.sin(2 * x), hidden=[8])


def _run_forward_pass(layers: list[np.ndarray], X: np.ndarray) -> list[np.ndarray]:
    """Return the input of each layer, followed by the output scores."""
    activations = [X]
    for layer in layers[:-1]:
        activations.append(np.tanh(activations[-1] @ layer))
    return [*activations, activations[-1] @ layers[-1]]


def _compute_log_softmax(scores: np.ndarray) -> np.ndarray:
    # `scipy.special.log_softmax` would double the time of a mini-batch gradient.
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _is_positive_integer(width: object) -> bool:
    return isinstance(width, int | np.integer) and bool(width > 0)
