"""A correct answer to each exercise, written differently from its solution. Model-written.

The tests run each function as an answer cell, and also mutate it.
"""

import math

import numpy as np
from scipy.special import expit


def sigmoid(t):
    small = np.exp(-np.abs(t))
    return np.where(np.asarray(t) >= 0, 1 / (1 + small), small / (1 + small))


def condition_number(corr, n_features):
    matrix = np.zeros((n_features, n_features))
    for row in range(n_features):
        for column in range(n_features):
            matrix[row, column] = corr ** abs(row - column)
    values = np.linalg.svd(matrix, compute_uv=False)
    return max(values) / min(values)


def logistic_loss(model, w):
    total = 0.0
    for i in range(model.n_samples):
        margin = model.y[i] * np.dot(model.X[i], w)
        total += max(-margin, 0) + math.log1p(math.exp(-abs(margin)))
    return total / len(model.y) + 0.5 * model.strength * sum(w**2)


def logistic_grad(model, w):
    total = np.zeros(len(w))
    for x, y in zip(model.X, model.y):
        total -= y * x * (1 - expit(y * x.dot(w)))
    return model.strength * w + total / model.X.shape[0]


def logistic_grad_i(model, i, w):
    signed = model.y[i] * model.X[i]
    return model.strength * w + (np.tanh(signed @ w / 2) - 1) / 2 * signed


def logistic_grad_coordinate(model, j, w):
    pulls = [y * x[j] * expit(-y * (x @ w)) for x, y in zip(model.X, model.y)]
    return model.strength * w[j] - np.mean(pulls)


def logistic_hessian(model, w):
    n, d = model.X.shape
    hessian = np.identity(d) * model.strength
    for i in range(n):
        score = model.X[i] @ w
        hessian += expit(score) * expit(-score) * np.outer(model.X[i], model.X[i]) / n
    return hessian


def gradient_error(model, w):
    slopes = [(model.loss(w + e) - model.loss(w - e)) / 2e-5 for e in 1e-5 * np.eye(len(w))]
    return math.dist(slopes, model.grad(w))


def gd(model, w0, step):
    x = w0.copy()
    for _ in range(1, 10**9):
        x -= step * model.grad(x)
        yield x


def gd_rate(lip, mu):
    return 2 * (math.log(lip) - math.log(lip - mu))


def heavy_ball(model, w0, step, momentum):
    x, velocity = w0.copy(), np.zeros(model.X.shape[1])
    while True:
        velocity *= momentum
        velocity -= step * model.grad(x)
        x += velocity
        yield x


def agd(model, w0, step, momenta):
    path, ahead = [w0], w0
    for k in range(len(momenta)):
        path.append(ahead - step * model.grad(ahead))
        yield path[-1]
        ahead = (1 + momenta[k]) * path[-1] - momenta[k] * path[-2]


def convex_momenta():
    old = 1
    while True:
        new = 0.5 + math.sqrt(0.25 + old * old)
        yield (old - 1) / new
        old = new


def strongly_convex_momentum(lip, mu):
    root = (lip / mu) ** 0.5
    return 1 - 2 / (root + 1)


def cgd(model, w0, coordinates):
    x = np.array(w0)
    for k in range(len(coordinates)):
        j = coordinates[k]
        rate = 1 / model.lip_coordinates()[j]
        x[j] = x[j] - rate * model.grad_coordinate(j, x)
        yield x


def sgd(model, w0, idx_samples, steps):
    x, k = w0.copy(), 0
    while k < len(idx_samples):
        x -= steps[k] * model.subset([idx_samples[k]]).grad(x)
        k += 1
        yield x


def leader(n_passes):
    return "AGD" if n_passes > 10 else "SGD"


def average(iterates):
    total, seen = 0, 0
    for w in iterates:
        total, seen = total + w, seen + 1
        yield total / seen


def sag(model, w0, idx_samples, step):
    x, rows, total = w0.copy(), {}, np.zeros_like(w0)
    for i in idx_samples:
        if i in rows:
            total -= rows[i]
        rows[i] = model.grad_i(i, x)
        total += rows[i]
        x -= step / model.X.shape[0] * total
        yield x


def empty_fraction(n_samples, n_updates):
    chance = 1
    for _ in range(n_updates):
        chance *= (n_samples - 1) / n_samples
    return chance


def sag_table_bytes(n_samples, n_features):
    return n_features * n_samples * 64 // 8


def saga(model, w0, idx_samples, step):
    x, rows = w0, np.zeros(model.X.shape)
    for i in idx_samples:
        moved = x - step * (model.grad_i(i, x) - rows[i] + rows.mean(axis=0))
        rows[i] = model.grad_i(i, x)
        x = moved
        yield x


def svrg(model, w0, idx_samples, step, n_inner):
    x = w0.copy()
    for start in range(0, len(idx_samples), n_inner):
        table = [model.grad_i(i, x) for i in range(model.n_samples)]
        full = model.grad(x)
        for i in idx_samples[start : start + n_inner]:
            x -= step * (model.grad_i(i, x) - table[i] + full)
            yield x


def svrg_epoch_passes(n_samples, n_inner):
    return (n_samples + n_inner + n_inner) / n_samples


def weighted_svrg(model, w0, idx_samples, step, n_inner, probabilities):
    x, left = w0.copy(), 0
    for i in idx_samples:
        if left == 0:
            table = np.array([model.grad_i(k, x) for k in range(len(probabilities))])
            left = n_inner
        left -= 1
        change = (model.grad_i(i, x) - table[i]) / probabilities[i] / len(table)
        x -= step * (change + table.mean(axis=0))
        yield x


def fedavg(clients, w0, step, n_local, corrected):
    shared = w0
    while True:
        pooled = sum(client.grad(shared) for client in clients) / len(clients)
        total = np.zeros(len(w0))
        for client in clients:
            x = shared.copy()
            for _ in range(n_local):
                g = client.grad(x)
                if corrected:
                    g = g + pooled - client.grad(shared)
                x -= step * g
            total += x
        shared = total / len(clients)
        yield shared


def adagrad(model, w0, step, epsilon):
    x, squares = w0.copy(), np.zeros(len(w0))
    while True:
        g = model.grad(x)
        for j in range(len(x)):
            squares[j] += g[j] * g[j]
            x[j] -= step * g[j] / (epsilon + math.sqrt(squares[j]))
        yield x


def adagrad_sto(model, w0, idx_samples, step, epsilon):
    x, squares = w0, np.zeros_like(w0)
    for i in idx_samples:
        squares += model.grad_i(i, x) * model.grad_i(i, x)
        x = x - step / (squares**0.5 + epsilon) * model.grad_i(i, x)
        yield x


def rmsprop(model, w0, step, rho, epsilon):
    x, mean = w0.copy(), np.zeros(model.n_features)
    while True:
        for _ in range(100):
            g = model.grad(x)
            mean += (1 - rho) * (g * g - mean)
            x -= step * g / (mean**0.5 + epsilon)
            yield x


def adadelta(model, w0, rho, epsilon):
    x, slopes, moves = w0.copy(), np.zeros_like(w0), np.zeros_like(w0)
    while True:
        g = model.grad(x)
        slopes += (1 - rho) * (np.square(g) - slopes)
        move = -np.sqrt((moves + epsilon) / (slopes + epsilon)) * g
        moves += (1 - rho) * (np.square(move) - moves)
        x += move
        yield x


def adam(model, w0, step, beta1, beta2, epsilon):
    x, first, second = w0.copy(), np.zeros_like(w0), np.zeros_like(w0)
    power1 = power2 = 1
    while True:
        g = model.grad(x)
        power1, power2 = power1 * beta1, power2 * beta2
        first += (1 - beta1) * (g - first)
        second += (1 - beta2) * (g * g - second)
        x -= step / (1 - power1) * first / (epsilon + (second / (1 - power2)) ** 0.5)
        yield x


def adamax(model, w0, step, beta1, beta2, epsilon):
    x, first, peak, t = w0.copy(), np.zeros_like(w0), np.zeros_like(w0), 0
    while True:
        t += 1
        g = model.grad(x)
        first = first * beta1 + g - beta1 * g
        for j in range(len(x)):
            peak[j] = max(peak[j] * beta2, abs(g[j]) + epsilon)
        x -= step / (1 - beta1**t) * first / peak
        yield x


def min_updates(w0, w_star, step):
    most = 0
    for j in range(len(w0)):
        distance = abs(w0[j] - w_star[j])
        needed = int(distance // step)
        if needed * step < distance:
            needed += 1
        if needed > most:
            most = needed
    return most


def best_setting(scores, rows, columns):
    least, best = math.inf, None
    for i in range(len(rows)):
        for j in range(len(columns)):
            if scores[i][j] < least:
                least = scores[i][j]
                best = [rows[i], columns[j]]
    return best


def suboptimality(objectives, optimum, floor):
    gaps = objectives - optimum
    for k in range(len(gaps)):
        if gaps[k] < floor:
            gaps[k] = floor
    return gaps


def linear_rate(passes, gaps):
    x, y = passes - passes.mean(), np.log(gaps)
    return -sum(x * y) / sum(x * x)


def passes_to_tolerance(passes, gaps, tolerance):
    k = 0
    while k < len(gaps):
        if gaps[k] <= tolerance:
            return passes[k]
        k += 1
    return math.inf


def loglog_slope(passes, gaps):
    covariance = np.cov(np.log10(passes), np.log10(gaps))
    return covariance[0, 1] / covariance[0, 0]


def overtaking_pass(passes, gaps, rival_gaps):
    k = len(passes)
    while k > 0 and gaps[k - 1] < rival_gaps[k - 1]:
        k -= 1
    if k == len(passes):
        return math.inf
    return passes[k]


def predicted_speedup(lip, mu):
    return (mu / lip) ** 0.5 / (mu / lip)


def count_bumps(objectives):
    bumps = 0
    for k in range(1, len(objectives)):
        if objectives[k] > objectives[k - 1]:
            bumps += 1
    return bumps


def largest_stable_step(method, lip, momentum):
    limit = 2 / lip
    if method != "gd":
        limit *= 1 + momentum
    if method == "agd":
        limit /= 1 + 2 * momentum
    return limit


def schedule_rate(schedule):
    if schedule in ("constant", "hasty"):
        return "Flat"
    return "1 / k" if schedule == "tuned" else "1 / sqrt(k)"


def best_momentum(strength):
    return {0.001: "fixed", 0.1: "ridge"}[strength]


def constant_step_outcome(method):
    return "floor" if method.startswith("sgd") else "linear"


def gd_passes(kappa, factor):
    return -kappa * math.log(1 / factor) / 2


def ridge_condition_number(eigenvalues, strength):
    low, high = math.inf, 0
    for k in range(len(eigenvalues)):
        shifted = eigenvalues[k] + strength
        if shifted > high:
            high = shifted
        if shifted < low:
            low = shifted
    return high / low


def early_stopping(losses, patience):
    best, least, failures = 0, losses[0], 0
    for k in range(1, len(losses)):
        if losses[k] < least:
            best = k
            least = losses[k]
            failures = 0
        else:
            failures += 1
        if failures == patience:
            return best
    return best


def restarted_agd(model, w0, step):
    x, ahead, age = w0, w0, 0
    while True:
        g = model.grad(ahead)
        move = ahead - step * g - x
        x = x + move
        age += 1
        if sum(g * move) > 0:
            age = 0
        ahead = x + age * move / (age + 3)
        yield x
