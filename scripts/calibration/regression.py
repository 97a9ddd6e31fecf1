"""Sparse polynomials: terms are added one at a time, each the one that helps most."""

import numpy as np

from sensmap.calibration.features import Features

MAX_DEGREE = 4
NAMES = Features._fields
OUTLIER = 4


def products(features, terms):
    """The value of each term, shape (row, term). A term is a sorted tuple of feature indices."""
    return np.column_stack([features[:, list(term)].prod(axis=1) for term in terms])


def as_json(terms, coefficients):
    names = (" ".join(NAMES[index] for index in term) or "one" for term in terms)
    return {name: float(f"{value:.6g}") for name, value in zip(names, coefficients, strict=True)}


def robust_cost(misfit):
    """Cauchy's loss, for misfits in units of their errors, so that no odd scene rules."""
    return np.mean(OUTLIER**2 * np.log1p((misfit / OUTLIER) ** 2))


def robust_weights(misfit):
    return 1 / np.hypot(1, misfit / OUTLIER)


def solve(design, target):
    """Least squares, with just enough of a ridge for terms that are nearly the same."""
    normal = design.T @ design
    return np.linalg.solve(normal + np.diag(1e-5 * normal.diagonal() + 1e-12), design.T @ target)


def select_terms(features, sensitivities, target, seeds, factors, count):
    """Choose terms for several laws that together explain `target`.

    `sensitivities`, (row, law), tell how much a unit of each law moves each row. A candidate is a
    seed, or a chosen term times one of `factors`. Returns the
    (law, term) pairs.
    """
    scaled = sensitivities.astype(np.float32)
    features, left = features.astype(np.float32), target
    basis, pool, chosen = np.empty((0, len(target))), {}, []
    columns, power = np.empty((0, len(target)), np.float32), np.empty(0)

    def offer(pairs):
        nonlocal columns, power
        new = [
            pair for pair in dict.fromkeys(pairs) if pair not in pool and len(pair[1]) <= MAX_DEGREE
        ]
        if new:
            pool.update(dict.fromkeys(new))
            rows = np.array([features[:, list(t)].prod(axis=1) * scaled[:, law] for law, t in new])
            rows /= np.fmax(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
            explained = np.sum((rows @ basis.T.astype(np.float32)) ** 2, axis=1)
            columns, power = np.vstack([columns, rows]), np.append(power, 1 - explained)

    offer((law, seed) for law in range(sensitivities.shape[1]) for seed in seeds)
    for _ in range(count):
        gains = (columns @ left.astype(np.float32)) ** 2 / (np.fmax(power, 0) + 3e-4)
        best = int(np.argmax(np.where(power > 1e-5, gains, 0)))
        law, term = list(pool)[best]
        chosen.append((law, term))
        direction = columns[best] - basis.T @ (basis @ columns[best])
        direction /= np.linalg.norm(direction)
        basis, left = np.vstack([basis, direction]), left - direction * (direction @ left)
        power = power - (columns @ direction.astype(np.float32)) ** 2
        offer((law, tuple(sorted((*term, factor)))) for factor in factors)
    return chosen
