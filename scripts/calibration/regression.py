"""Sparse polynomials: terms are added one at a time, each the one that helps most."""

import numpy as np

from sensmap.calibration.features import Features
from sensmap.calibration.laws import MAX_DEGREE

NAMES = Features._fields


def products(features, terms):
    """The value of each term, shape (row, term). A term is a sorted tuple of feature indices."""
    return np.column_stack([features[:, list(term)].prod(axis=1) for term in terms])


def as_json(terms, coefficients):
    names = (" ".join(NAMES[index] for index in term) or "one" for term in terms)
    return {name: float(f"{value:.6g}") for name, value in zip(names, coefficients, strict=True)}


def robust_weights(residuals):
    """Huber's weights for residuals in units of their errors, so that no odd scene rules."""
    return np.sqrt(np.minimum(1, 2 / np.fmax(np.abs(residuals), 1e-9)))


def solve(design, target, rounds=4):
    """Robust least squares, for rows that are already divided by their errors."""
    weights = np.ones(len(target))
    for _ in range(rounds):
        weighted = design * weights[:, None]
        normal = weighted.T @ weighted
        coefficients = np.linalg.solve(
            normal + np.diag(1e-7 * normal.diagonal()), weighted.T @ (target * weights)
        )
        weights = robust_weights(target - design @ coefficients)
    return coefficients, weights


def select_terms(features, sensitivities, target, seeds, factors, count, weights=None):
    """Choose terms for several laws that together explain `target`.

    `sensitivities`, (row, law), tell how much a unit of each law moves each row. A candidate is a
    seed, or a chosen term times one of `factors`. Returns the
    (law, term) pairs.
    """
    weights = np.ones(len(target)) if weights is None else weights
    scaled = (sensitivities * weights[:, None]).astype(np.float32)
    features, left = features.astype(np.float32), target * weights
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
