"""Sparse polynomials: terms are added one at a time, each the one that helps most."""

from types import SimpleNamespace

import numpy as np

MAX_DEGREE = 4
OUTLIER = 4


def products(features, terms):
    """The value of each term, shape (row, term). A term is a sorted tuple of feature indices."""
    return np.column_stack([features[:, list(term)].prod(axis=1) for term in terms])


def as_json(variables, terms, coefficients):
    names = (" ".join(variables[index] for index in term) or "one" for term in terms)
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


def subset(rows, kept):
    return SimpleNamespace(**{name: values[kept] for name, values in vars(rows).items()})


class Fit:
    """Some laws, fitted together through a `misfit(rows, values)` in units of its errors.

    Of the features, which `variables` names, those from "extra" on vanish for one image.
    """

    def __init__(self, variables, names, misfit, start):
        self.variables = variables
        self.names, self.misfit, self.start = names, misfit, np.array(start, float)
        self.pairs, self.coefficients = [(law, ()) for law in range(len(names))], self.start

    def values(self, rows):
        values = np.zeros((len(rows.features), len(self.names)))
        terms = products(rows.features, [term for _, term in self.pairs]) * self.coefficients
        for (law, _), term in zip(self.pairs, terms.T, strict=True):
            values[:, law] += term
        return values

    def linearise(self, rows):
        """One equation for each row and law, which together equal the row's robust misfit."""
        values = self.values(rows)
        misfit = self.misfit(rows, values)
        weights = robust_weights(misfit)
        steps = 1e-3 * np.eye(len(self.names))
        slopes = np.stack([self.misfit(rows, values + step) - misfit for step in steps], -1) / 1e-3
        q, r = np.linalg.qr(slopes * weights[..., None])
        target = -np.einsum("rpl,rp->rl", q, misfit * weights)
        features = np.repeat(rows.features, len(self.names), axis=0)
        return features, r.reshape(len(features), -1), target.ravel(), values

    def refine(self, rows, first, rounds):
        """Gauss–Newton steps on the coefficients from `first` on."""
        for _ in range(rounds):
            features, slopes, target, _ = self.linearise(rows)
            laws, terms = zip(*self.pairs[first:], strict=True)
            step = np.r_[
                np.zeros(first), solve(products(features, terms) * slopes[:, laws], target)
            ]
            before, start = self.cost(rows), self.coefficients
            for scale in (1, 0.5, 0.2, 0.05, 0):
                self.coefficients = start + scale * step
                if self.cost(rows) <= before:
                    break

    def cost(self, rows):
        return robust_cost(self.misfit(rows, self.values(rows)))

    def grow(self, rows, seeds, factors, count, first, passes):
        """Choose `count` terms to follow the `first` that stay, afresh as the fit improves."""
        for share in np.linspace(0, 1, passes + 1)[1:]:
            features, slopes, target, values = self.linearise(rows)
            self.pairs, self.coefficients = self.pairs[:first], self.coefficients[:first]
            released = values - (self.values(rows) if first else 0)
            target = target + np.sum(slopes * np.repeat(released, len(self.names), axis=0), axis=1)
            chosen = select_terms(features, slopes, target, seeds, factors, int(count * share))
            laws, terms = zip(*chosen, strict=True)
            design = products(features, terms) * slopes[:, laws]
            # The new terms start as the old ones' values, and Gauss–Newton takes it from there.
            start = solve(design, np.sum(slopes * np.repeat(released, len(self.names), 0), 1))
            self.pairs, self.coefficients = self.pairs + chosen, np.r_[self.coefficients, start]
            self.refine(rows, first, 4)

    def run(self, rows, single_terms, joint_terms, passes=2):
        single, joint = subset(rows, rows.joint == 0), subset(rows, rows.joint == 1)
        self.refine(single, 0, 5)
        first_joint, count = self.variables.index("extra"), len(self.variables)
        factors, extras = range(1, first_joint), range(first_joint, count)
        seeds = [(), *((factor,) for factor in factors)]
        self.grow(single, seeds, factors, single_terms, 0, passes)
        seeds = [(b,) for b in extras] + [(a, b) for a in factors for b in extras]
        self.grow(joint, seeds, range(1, count), joint_terms, len(self.pairs), passes)
        print(
            f"{', '.join(self.names)}: mean squared misfit {self.cost(single):.2f} for one image,"
        )
        print(f"    {self.cost(joint):.2f} for several")
        values, laws = self.values(rows), {}
        for law, name in enumerate(self.names):
            own = [index for index, pair in enumerate(self.pairs) if pair[0] == law]
            laws[name] = {
                "range": np.percentile(values[:, law], [0.02, 99.98]).round(4).tolist(),
                "terms": as_json(
                    self.variables, [self.pairs[index][1] for index in own], self.coefficients[own]
                ),
            }
        return laws
