"""The plain float64 recipe, with each pixel's own PSF. It shares no equation with the package."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import chi2, norm


class Pixel:
    """The moments of ΔC at pixel (x, y) of a field, as functions of the total rate."""

    def __init__(self, field, x, y):
        reach = int(field.ecut)
        dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        height, width = field.shape
        inside = (dx**2 + dy**2 <= field.ecut**2) & (x + dx >= 0) & (y + dy >= 0)
        inside &= (x + dx < width) & (y + dy < height)
        rows, columns = y + dy[inside], x + dx[inside]
        offsets = np.column_stack([dx[inside], dy[inside]]).astype(float)
        self.images, self.counts_per_rate, self.background = [], 0.0, 0.0
        for image in field.images:
            b = image.background[rows, columns].astype(float)
            e = np.ones(len(b)) if image.exposure is None else image.exposure[rows, columns]
            usable = (b > 0) & (e > 0) & (b.astype(np.float32) != np.float32(1e-5))
            if image.mask is not None:
                usable &= image.mask[rows, columns] != 0
            if not usable[(rows == y) & (columns == x)].all():
                continue
            stamps = image.psf.pixel_fractions(image.geometry, np.array([[x, y]], float), offsets)
            stamps, b, e = stamps[0][:, usable].astype(float), b[usable], e[usable]
            self.images.append((b, stamps * e * image.share))
            self.counts_per_rate += image.share * (stamps[0] @ e) / stamps[0].sum()
            self.background += stamps[0] @ b / stamps[0].sum()

    def theory(self, rate):
        return sum(
            2 * np.sum((b + rate * t[0]) * np.log1p(rate * t[0] / b) - rate * t[0])
            for b, t in self.images
        )

    def fisher_sigma(self, rate):
        """The residual of a least-squares fit of the scores to the log ratio."""
        targets, designs = [], []
        for index, (b, t) in enumerate(self.images):
            root = np.sqrt(b + rate * t[0])
            design = np.zeros((len(b), len(self.images) + 2))
            design[:, index], design[:, -2], design[:, -1] = t / root
            designs.append(design)
            targets.append(root * np.log1p(rate * t[0] / b))
        design, target = np.vstack(designs), np.concatenate(targets)
        return 2 * np.linalg.norm(target - design @ np.linalg.lstsq(design, target, 1e-6)[0])

    def moments(self, rate, closed_form=False, residual=None):
        mean, sigma = self.theory(rate), self.fisher_sigma(rate)
        counts, log_b = max(rate * self.counts_per_rate, 4), np.log10(self.background)
        if closed_form:
            sigma *= 1 - (1.49 + 0.39 * log_b) / counts
            mean += (0.59 - 1.02 * log_b) * counts**-0.4 if residual is None else residual
        return mean, sigma

    def threshold(self, detml):
        dof = len(self.images) + 2
        if detml < 700:
            return chi2.isf(np.exp(-detml), dof)
        # Far out, the survival function is twice the density, to a part in the threshold.
        return brentq(lambda x: chi2.logpdf(x, dof) + np.log(2) + detml, detml, 4 * detml)

    def limit(self, detml, percentile=50, **calibration):
        """The largest root, as a rate."""
        threshold, z = self.threshold(detml), norm.ppf(percentile / 100)

        def excess(rate):
            mean, sigma = self.moments(rate, **calibration)
            return mean + z * sigma - threshold

        high = 10 / self.counts_per_rate
        while excess(high) < threshold:
            high *= 2
        while excess(high / 1.3) > 0:
            high /= 1.3
        return brentq(excess, high / 1.3, high, rtol=1e-9, xtol=1e-300)

    def pass_probability(self, rate, detml, **calibration):
        mean, sigma = self.moments(rate, **calibration)
        return norm.sf(self.threshold(detml), mean, sigma)
