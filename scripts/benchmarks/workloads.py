"""Made-up inputs in three sizes, for `everything.py`.

The map kernel was not tuned on this camera, band, roll, depth or place on the sky.
"""

from functools import cached_property
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.signal import fftconvolve

import sensmap
from scripts.checks import population_mocks as mocks
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.nodes import place_nodes
from sensmap.simulation.scene import Scene
from sensmap.sky.frames import pixel_to_radec

SIZES = ("small", "usual", "tenfold")
RA, DEC = 83.6, -47.3
FIELD = {"band": 2, "ra": RA, "dec": DEC, "roll": 37.0, "exposure": 80e3}


class Workload:
    """The inputs of one size. Each is written to `folder` when it is first asked for."""

    def __init__(self, size: str, folder: Path) -> None:
        self.size, self.folder = size, folder / size
        self.folder.mkdir(parents=True, exist_ok=True)
        self.side, self.pixel = self.pick((128, 4.0), (648, 4.0), (2048, 1.265))
        self.random = np.random.default_rng(2027)

    def pick(self, *by_size):
        return by_size[SIZES.index(self.size)]

    @cached_property
    def usual(self) -> "Workload":
        return Workload("usual", self.folder.parent)

    def file(self, name: str, write) -> Path:
        if not (path := self.folder / name).exists():
            write(path)
        return path

    def table(self, name: str, make) -> Path:
        return self.file(name, lambda path: make().write(path))

    def pointing(self, camera: str = "MOS1", **changes):
        shape = {"size": self.side, "pixel_arcsec": self.pixel}
        return sensmap.synthetic_pointing(camera=camera, **FIELD | shape | changes)

    @cached_property
    def images(self):
        return self.pointing()

    @property
    def background(self) -> Path:
        return self.file("bkg.fits", self.images.background.writeto)

    @property
    def exposure(self) -> Path:
        return self.file("exp.fits", self.images.exposure.writeto)

    @property
    def counts(self) -> Path:
        """The background with a typical number of sources, and Poisson noise."""

        def write(path: Path) -> None:
            background, points = self.images.background, np.zeros((self.side, self.side))
            number = round(200 * (self.side * self.pixel / 2592) ** 2)
            points.flat[self.random.choice(points.size, number)] = 20 / self.random.random(number)
            radius = self.pixel * np.hypot(*np.mgrid[-40:41, -40:41])
            king = (1 + (radius / 5) ** 2) ** -1.5
            light = fftconvolve(points, king / king.sum(), "same").clip(0)
            mean = background.data + light * self.images.exposure.data / FIELD["exposure"]
            fits.writeto(path, self.random.poisson(mean).astype("i4"), background.header)

        return self.file("counts.fits", write)

    @property
    def turned_exposure(self) -> Path:
        """The exposure on a grid of its own."""
        header = self.images.exposure.header.copy()
        header.update(CRPIX1=header["CRPIX1"] + 0.3, CROTA2=0.2)
        return self.file("turned.fits", fits.PrimaryHDU(self.images.exposure.data, header).writeto)

    @property
    def psf_image(self) -> Path:
        """A King profile on pixels of 1.1″, turned against the map's."""

        def write(path: Path) -> None:
            king = (1 + np.hypot(*np.mgrid[-200:201, -200:201]) ** 2 / 30) ** -1.5
            header = self.images.background.header.copy()
            header.update(CRPIX1=201, CRPIX2=201, CDELT1=-1.1 / 3600, CDELT2=1.1 / 3600, CROTA2=20)
            fits.writeto(path, king, header)

        return self.file("psf.fits", write)

    @property
    def lists(self) -> list[Path]:
        """100, 300 or 3,000 source lists of the usual field's injections."""

        def write(folder: Path) -> None:
            observation, count = self.usual.result.setup.observation, self.pick(100, 300, 3000)
            nodes = place_nodes(observation.field, 6)
            found = [
                inject_and_fit(Scene.at(observation.field, *pixel), np.full(count, rate))
                for pixel, rate in zip(nodes.pixels, nodes.rate, strict=True)
            ]
            table = Table(pixel_to_radec(observation.wcs, *nodes.pixels.T), names=("RA", "DEC"))
            folder.mkdir()
            for index in range(count):
                table["RATE"] = [each.rate[index] for each in found]
                table["DET_ML"] = sensmap.detml_from_delta_c(
                    [each.delta_c[index] for each in found]
                )
                table.write(folder / f"{index}.fits")

        return sorted(self.file("lists", write).iterdir())

    def _write_pipeline(self, folder: Path, **changes) -> None:
        folder.mkdir(parents=True)
        for camera in ("pn", "MOS1", "MOS2"):
            for name, hdus in self.pointing(camera, **changes).pipeline_files().items():
                hdus.writeto(folder / f"{name}.gz")
                (folder / f"{name}.gz").rename(folder / name)

    @property
    def pipeline(self) -> Path:
        return self.file("pps", self._write_pipeline)

    @property
    def pointings(self) -> Path:
        """2, 5 or 50 pipeline folders, in rows of five that overlap."""

        def write(folder: Path) -> None:
            for index in range(self.pick(2, 5, 50)):
                row, column = divmod(index, 5)
                place = {"ra": RA + 0.55 * column, "dec": DEC + 0.37 * row, "roll": 37.0 * index}
                place |= {"obs_id": f"8{index:09}", "size": 600, "pixel_arcsec": 4.0}
                self._write_pipeline(folder / place["obs_id"], **place)

        return self.file("pointings", write)

    @property
    def survey(self) -> Path:
        return self.file("survey", lambda path: sensmap.survey_coverage(self.pointings, path))

    @cached_property
    def result(self):
        return sensmap.sensitivity_map(self.background, exposure=self.exposure, percentiles=[10])

    @property
    def maps(self) -> Path:
        return self.file("maps.fits", lambda path: self.result.write(path))

    @property
    def extended_maps(self) -> Path:
        def write(path: Path) -> None:
            field = {"background": self.background, "exposure": self.exposure}
            sensmap.sensitivity_map(**field, extent=[10, 30]).write(path)

        return self.file("extended.fits", write)

    @property
    def foreign_map(self) -> Path:
        def write(path: Path) -> None:
            fits.writeto(path, self.result.flux["MEAN"], self.result.wcs.to_header())

        return self.file("limits.fits", write)

    @property
    def regions(self) -> Path:
        """10, 300 or 3,000 star masks."""

        def write(path: Path) -> None:
            count = self.pick(10, 300, 3000)
            ra, dec = self._places(count)[:2]
            radii = self.random.uniform(3, 12, count)
            rows = zip(ra, dec, radii, strict=True)
            path.write_text("fk5\n" + "".join(f'circle({a},{d},{r:.1f}")\n' for a, d, r in rows))

        return self.file("stars.reg", write)

    def _places(self, count: int):
        """RA, Dec and flux limit of pixels of the field."""
        y, x = self.random.choice(np.argwhere(self.result.n_images), count).T
        return *pixel_to_radec(self.result.wcs, x, y), self.result.flux["MEAN"][y, x]

    @property
    def sources(self) -> Path:
        """100, 10,000 or 100,000 detections."""

        def make() -> Table:
            ra, dec, limit = self._places(self.pick(100, 10_000, 100_000))
            excess = np.minimum(1 + self.random.pareto(1.0, len(ra)), 1e4)
            return Table({"RA": ra, "DEC": dec, "FLUX": excess * limit, "DET_ML": 6 * excess**1.3})

        return self.table("sources.fits", make)

    @property
    def survey_sources(self) -> Path:
        """100 positions for each pointing."""

        def make() -> Table:
            count = self.pick(2, 5, 50)
            row, column = np.divmod(np.repeat(np.arange(count), 100), 5)
            east, north = self.random.uniform(-0.15, 0.15, (2, len(row)))
            return Table({"RA": RA + 0.55 * column + east, "DEC": DEC + 0.37 * row + north})

        return self.table("survey_sources.fits", make)

    @property
    def agn(self) -> Path:
        """100, 2,000 or 20,000 detections. One in ten has no redshift, and half have no N_H."""

        def make() -> Table:
            count = self.pick(100, 2000, 20_000)
            _, z, log_nh, log_flux = mocks.draw_agn(self.random, count / 100, absorbed=True)
            limit = self._places(len(z))[2]
            flux = self.random.normal(10**log_flux, 0.3 * np.sqrt(limit * 10**log_flux))
            kept = self.random.permutation(np.flatnonzero(flux > limit))[:count]
            table = Table({"FLUX": flux[kept], "Z": z[kept], "LOG_NH": log_nh[kept]})
            table["Z"][::10] = table["LOG_NH"][1::2] = np.nan
            return table

        return self.table("agn.csv", make)

    @property
    def rate_table(self) -> Path:
        return self.table("rates.csv", mocks.rate_table)

    @property
    def samples(self) -> Path:
        """100 posterior samples of each of about 100, 2,000 or 20,000 sources."""
        return self.table("samples.fits", lambda: mocks.draw_samples(self.random, self._area)[0])

    @property
    def area_curve(self) -> Path:
        return self.table("area.csv", lambda: mocks.area_curve(self._area))

    @property
    def _area(self) -> float:
        return self.pick(100, 2000, 20_000) / 890
