"""Made-up fields for the checks of crowding. Their ECFs and backgrounds are only realistic."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits

import sensmap
from sensmap.crowding.typical_sky import typical_counts

ECFS = {"0.5:2": {"pn": 6.8, "MOS": 1.9}, "1:2": {"pn": 5.8, "MOS": 1.8}}
ECFS |= {"2:8": {"pn": 1.3, "MOS": 0.42}, "0.2:2.3": {"eROSITA": 10.7}}
EPIC = ("pn", "MOS1", "MOS2")


class Setting(NamedTuple):
    """`density` is that of the sky over the standard one's."""

    cameras: tuple
    band: str
    kiloseconds: float
    density: float = 1.0
    detml: float = 6.0
    psf: str | None = None

    def __str__(self):
        extras = [f"density {self.density:g}"] * (self.density != 1)
        extras += [f"DET_ML {self.detml:g}"] * (self.detml != 6) + [self.psf] * bool(self.psf)
        cameras = "EPIC" if len(self.cameras) == 3 else self.cameras[0]
        band = self.band.replace(":", "-")
        return ", ".join([f"{cameras} {band} keV {self.kiloseconds:g} ks", *extras])

    @property
    def counts(self):
        """Of the sky, by flux."""
        return typical_counts((tuple(map(float, self.band.split(":"))),)).scaled(1, self.density)

    @property
    def prior(self):
        flux, above = np.exp(self.counts.log_s[:-20]), self.counts.above[:-20]
        return sensmap.Prior.cumulative(flux, above, faint_bound=flux[0])

    def field(self):
        """The arguments of `sensitivity_map`. The background holds the unresolved sources."""
        backgrounds, exposures = zip(*map(self._maps, self.cameras), strict=True)
        ecfs = [ECFS[self.band][camera.rstrip("12")] for camera in self.cameras]
        options = {"exposure": list(exposures), "ecf": ecfs, "band": self.band, "psf": self.psf}
        options |= {"detml": self.detml, "instrument": list(self.cameras)}
        first = sensmap.sensitivity_map(list(backgrounds), sources="none", **options | {"detml": 6})
        light = self.counts.at(np.nanmedian(first.flux["MEAN"]) * np.array([1.1, 0.02]))[1]
        for background, exposure, ecf in zip(backgrounds, exposures, ecfs, strict=True):
            unresolved = (light[0] - light[1]) * ecf * 1e11 * (4 / 3600) ** 2 * exposure.data
            usable = background.data > 2e-5
            background.data = np.where(usable, 0.7 * background.data + unresolved, 0).astype("f4")
        return {"background": list(backgrounds), **options}

    def _maps(self, camera):
        seconds = 1000 * self.kiloseconds
        if camera in EPIC:
            own = sensmap.synthetic_pointing(camera=camera, band=self.band, exposure=seconds)
            return own.background, own.exposure
        # A piece of an all-sky survey, which has no vignetting and no gaps.
        header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "OBS_MODE": "SURVEY"})
        header.update(CDELT1=-4 / 3600, CDELT2=4 / 3600, CRPIX1=300, CRPIX2=300, CRVAL1=130)
        flat = np.full((570, 570), seconds, np.float32)
        return fits.PrimaryHDU(1.5e-5 * flat, header), fits.PrimaryHDU(flat, header)


def simulated(setting, skies, seed, keep):
    """A simulation whose outcomes are kept in a folder, if one is given."""
    path, field = keep and Path(keep, f"{setting} {skies}.pickle"), setting.field()
    is_kept = path and path.exists()
    result = sensmap.simulate(
        skies=1 if is_kept else skies, seed=seed, prior=setting.prior, **field
    )
    if is_kept:
        return replace(result, outcomes=pickle.loads(path.read_bytes()))
    if path:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(result.outcomes))
    return result
