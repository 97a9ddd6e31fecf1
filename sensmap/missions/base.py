"""The interface that each mission fills in. As it stands, it serves one that we do not know."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from astropy.io import fits
from astropy.wcs import WCS

from sensmap.io.images import SkyImage
from sensmap.missions.bands import Band
from sensmap.missions.ecf import Conversion, Spectrum
from sensmap.missions.facts import Facts, Product, keyword, standard_facts
from sensmap.missions.mounting import Mounting
from sensmap.psf.base import Psf
from sensmap.psf.geometry import Geometry

#: What tools write for TELESCOP or INSTRUME when they have none, or several.
NO_NAME = ("", "UNKNOWN", "NONE", "MERGED")


@dataclass(frozen=True)
class Camera:
    """One camera.

    Attributes
    ----------
    spellings
        A pattern of its names, in lower case and without blanks, ``_``, ``-`` or ``/``.
    mounting
        Without one, the optical axis is taken at the pointing.
    list_id, list_prefix
        Its ``ID_INST`` in the mission's source lists, and the prefix of its columns there.
    """

    name: str
    spellings: str = ""
    mounting: Mounting | None = None
    list_id: int | None = None
    list_prefix: str | None = None

    def is_called(self, text: str) -> bool:
        return bool(re.fullmatch(self.spellings, re.sub(r"[\s_/-]", "", text).lower()))


@dataclass(frozen=True)
class LoadedPsf:
    """A PSF, a few words on where it came from, its files, and what the user should be told.

    `energy_kev` is None for a PSF that is the same in every band.
    """

    psf: Psf
    origin: str
    paths: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    energy_kev: float | None = None


@dataclass(frozen=True)
class FoundAxis:
    """What an exposure map or a mask shows of where the telescope looked.

    Attributes
    ----------
    pixel, origin
        The optical axis as (x, y) in that image, if it shows, and a few words on how.
    mode
        Takes the place of `Facts.mode`, where the image belies the header.
    """

    pixel: tuple[float, float] | None = None
    origin: str = ""
    mode: str | None = None
    notes: tuple[str, ...] = ()


class Mission:
    """What is particular to one telescope. Override what is known, and leave the rest.

    A module or package in `sensmap.missions` that has an instance called ``MISSION`` is found
    without being listed anywhere. It must import nothing slow until a method needs it.
    """

    #: A pattern of its values of TELESCOP, in capitals.
    telescope: ClassVar[str] = ""
    cameras: ClassVar[tuple[Camera, ...]] = ()
    #: Taken where the headers give no band and the PSF needs one.
    default_band: ClassVar[Band | None] = None
    #: Patterns of the subfolders in which a pipeline folder may keep its products.
    subfolders: ClassVar[tuple[str, ...]] = ()
    #: Whether a pipeline folder's observations are cut-outs of one survey, sharing their photons.
    has_tiles: ClassVar[bool] = False
    #: ν of the likelihood that its source lists give for one band, at the whole fit's position.
    band_likelihood_dof: ClassVar[int | None] = None

    def camera_called(self, text: str) -> str | None:
        """The standard name of a camera, from any of its spellings."""
        return next((camera.name for camera in self.cameras if camera.is_called(text)), None)

    def read_facts(self, header: fits.Header, product: Product | None) -> Facts:
        """The facts in an image's header, or else in the name of its file."""
        telescope, instrument, detector = (
            keyword(header, key).upper() for key in ("TELESCOP", "INSTRUME", "DETNAM")
        )
        camera = self.camera_called(instrument) or (product.camera if product else None)
        if camera is None and telescope not in NO_NAME and instrument not in NO_NAME:
            # Einstein Probe's modules are the detectors FXTA and FXTB of the instrument FXT.
            camera = f"{telescope} {detector if detector[:-1] == instrument else instrument}"
        return replace(standard_facts(header), camera=camera)

    def own_band(self, band: Band) -> Band:
        """A band that the user gave, as this mission understands it."""
        return band

    def is_particle_background(self, header: fits.Header) -> bool:
        """Whether a background map lacks the sky's own X-rays."""
        return False

    def psf(self, facts: Facts, energy_kev: float) -> LoadedPsf | None:
        """The built-in PSF."""
        return None

    def read_psf(
        self,
        hdus: fits.HDUList,
        name: str,
        energy_kev: float,
        wcs: WCS | None,
        geometry: Geometry | None,
    ) -> LoadedPsf | None:
        """The PSF in a file of the mission's own format, for a map on `wcs`; else None."""
        return None

    def find_axis(self, facts: Facts, coverage: SkyImage, *, is_exposure: bool) -> FoundAxis:
        """From an exposure map, else a mask or a background, where headers cannot give it."""
        return FoundAxis()

    def conversion(self, facts: Facts, spectrum: Spectrum | None) -> Conversion | None:
        """How the camera counts a spectrum. None stands for that of the mission's catalogue."""
        return None

    def parse_name(self, path: Path) -> Product | None:
        """The parts of the name of one of its pipeline's files, or None for any other."""
        return None

    def folder_bands(self, present: Collection[int]) -> Sequence[int]:
        """The band numbers to take from a pipeline folder that has these, by default."""
        return sorted(present)
