"""The default calibration in plain float64 numpy. It shares only `laws.json` with the package."""

import json
import math
from importlib.resources import files

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import norm

from tests.reference import Pixel

SHIPPED = json.loads(files("sensmap.calibration").joinpath("laws.json").read_text())


def evaluate_law(emulator, name, features):
    held = {key: np.clip(features.get(key, 0), *ends) for key, ends in emulator["features"].items()}
    law = emulator["laws"][name]
    terms = [c * math.prod(held[key] for key in term.split()) for term, c in law["terms"].items()]
    return np.clip(sum(terms), *law["range"])


class EmulatedPixel(Pixel):
    """Pixel (x, y), which every image must cover, with a whole disc on the array."""

    def __init__(self, field, x, y):
        super().__init__(field, x, y)
        self.discs = [_disc_terms(image, field.ecut, x, y) for image in field.images]

    def features(self, rate):
        """The features by name, μ₃ₚ, its slope, and the first estimate of the variance of ΔC."""
        images = [
            disc | _amplitude_terms(b, rate * t) | {"counts": rate * disc["exposure"]}
            for (b, t), disc in zip(self.images, self.discs, strict=True)
        ]
        mean = sum(image["mean"] for image in images)
        fit = {key: sum(im[key] * im["mean"] for im in images) / mean for key in images[0]}
        for key in ("mean", "variance", "counts", "crowding", "information", "pull"):
            fit[key] = sum(image[key] for image in images)

        kept = self.fisher_sigma(rate) ** 2 / fit["variance"]
        position_covariance = np.linalg.inv(fit["information"] + np.eye(2) / 3)
        drift = fit["pull"] @ (position_covariance + np.eye(2) / 12) @ fit["pull"]
        phase = mean * (0.001 + 0.25 * max(fit["aliasing"], 0)) * (fit["slope"] - 0.8)
        variance = fit["variance"] * kept + drift + phase**2
        features = {key: fit[key] for key in ("bend", "aliasing", "fill", "off_chip", "contrast")}
        features |= {
            "one": 1,
            "weakness": mean**-0.5,
            "sparseness": 2 - fit["slope"],
            "spread": np.sqrt(fit["variance"] / mean),
            "sharpness": np.sqrt(fit["sharpness"]),
            "wander": np.sqrt(np.trace(position_covariance)),
            "absorbed": 1 - kept,
            "drift": np.sqrt(drift / variance),
        }
        if len(images) > 1:
            joint, variance = _joint_features(images, fit, variance)
            features |= joint
        return features, mean, fit["slope"], variance

    def moments(self, rate):
        features, mean, _, variance = self.features(rate)
        sigma = np.sqrt(variance) * np.exp(evaluate_law(SHIPPED, "dispersion", features))
        return mean * (1 + evaluate_law(SHIPPED, "residual", features)), sigma

    def complete_at(self, detml, percent):
        """The true rate that is detected this often."""
        limit, threshold = self.limit(detml), self.threshold(detml)
        features, mean, slope, _ = self.features(limit)
        features["excess"] = threshold / mean - 1
        half, steepness, widening, noise = (
            evaluate_law(SHIPPED, name, features)
            for name in ("half", "steepness", "widening", "noise")
        )
        half = np.exp(half / np.sqrt(mean)) * (threshold / mean) ** (1 / slope)
        steepness, widening = np.sqrt(mean) * slope / 2 * np.exp(steepness), expit(widening)
        noise += 0.8 * (np.sqrt(len(self.images) + 2) - np.sqrt(3)) - np.sqrt(threshold)

        def probit(true):
            cube_root = np.cbrt(1 + widening * (true / half - 1))
            source = 3 * steepness * half * (cube_root - 1) / widening
            return np.logaddexp(2 * source, 2 * noise) / 2

        return limit * brentq(lambda true: probit(true) - norm.ppf(percent / 100), 0.01, 10)


def _disc_terms(image, ecut, x, y):
    def stamp(offsets):
        source = np.array([[x, y]], float)
        return image.psf.pixel_fractions(image.geometry, source, offsets * 1.0)[0].astype(float)

    square = np.mgrid[-int(ecut) : int(ecut) + 1, -int(ecut) : int(ecut) + 1].reshape(2, -1).T
    disc = square[np.hypot(*square.T) <= ecut]
    at = (y + disc[:, 1], x + disc[:, 0])
    p, px, py = stamp(disc)
    on_chip = p * image.usable()[at]
    e = 1 if image.exposure is None else image.exposure[at]
    area = p.sum() ** 2 / (p @ p)

    def tapered_power(shift):
        core = square[np.hypot(*(square + shift).T) <= 3] + shift
        return stamp(core)[0] ** 2 @ (1 - (np.sum(core**2, axis=1) / 11) ** 2) ** 4

    return {
        "exposure": image.share * np.sum(on_chip * e) / on_chip.sum(),
        "off_chip": 1 - on_chip.sum() / p.sum(),
        "contrast": np.log(np.sum(on_chip * p * e) / (p @ p) / (np.sum(on_chip * e) / p.sum())),
        "sharpness": (px @ px + py @ py) / (p @ p),
        "aliasing": 1 - tapered_power(0.5) / tapered_power(0),
        "fill": np.sqrt(area / len(disc)),
        "crowding": area * (on_chip @ image.background[at]) / on_chip.sum(),
    }


def _amplitude_terms(b, template):
    """Of one image, from the source's counts in each pixel and their derivatives in x and y."""
    s, step = template[0], 1e-3
    below, log_mean, above = (
        np.log(2 * np.sum((b + k * s) * np.log1p(k * s / b) - k * s))
        for k in np.exp([-step, 0, step])
    )
    log_ratio, fisher = np.log1p(s / b), template / (b + s) @ template.T
    return {
        "mean": np.exp(log_mean),
        "slope": (above - below) / (2 * step),
        "bend": (above - 2 * log_mean + below) / step**2,
        "variance": 4 * ((b + s) @ log_ratio**2 - (s @ log_ratio) ** 2 / fisher[0, 0]),
        "information": fisher[1:, 1:] - np.outer(fisher[0, 1:], fisher[0, 1:]) / fisher[0, 0],
        "pull": 2 * template[1:] @ log_ratio,
    }


def _joint_features(images, fit, variance):
    """Each array has an entry for each image, and last one for a single image like them all."""
    mean, slope, bend, counts, crowding = (
        np.array([image[key] for image in (*images, fit)])
        for key in ("mean", "slope", "bend", "counts", "crowding")
    )
    crowded, lit = crowding / (crowding + 1), mean / (mean + 1)
    z = np.sqrt(mean * np.fmax(slope * (slope - 1) + bend, 0.02) / 2)
    counts_error, delta_c_error = counts / z, slope * mean / z
    gained = 0.4 * counts_error * np.exp(-1.25 * z - 0.3 * z * z)
    per_count = counts_error[:-1] @ delta_c_error[:-1] / np.sum(counts_error[:-1] ** 2)
    sharing = np.sum((delta_c_error - per_count * counts_error)[:-1] ** 2)

    def extra(values):
        return values[:-1].sum() - values[-1]

    variance += sharing + len(images) - 1 + extra(np.sqrt(lit))
    per_mean = {
        "extra": np.ones(len(mean)),
        "extra_crowded": crowded,
        "extra_half_crowded": np.sqrt(crowded),
        "extra_lit": lit,
        "extra_half_lit": np.sqrt(lit),
        "extra_lit_and_crowded": lit * crowded,
        "floor_bias": gained * per_count,
        "crowded_floor_bias": gained * crowded * per_count,
    }
    return {name: extra(values) / fit["mean"] for name, values in per_mean.items()} | {
        "floor_counts": extra(gained) / fit["counts"],
        "sharing": sharing / variance,
        "dilution": 1 - per_count * fit["counts"] / (fit["mean"] * fit["slope"]),
    }, variance
