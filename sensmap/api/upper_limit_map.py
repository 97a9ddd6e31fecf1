"""What `upper_limits` returns for every pixel, and the file that it becomes."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.coverage.hdus import amplitude_unit
from sensmap.io.atomic import PathLike, check_output
from sensmap.io.hdus import frame_header, image_hdu, observation_cards
from sensmap.io.outputs import stamped_primary, write_hdulist
from sensmap.io.progress import progress_bar
from sensmap.io.summaries import labelled_lines
from sensmap.observation.provenance import input_cards
from sensmap.photometry.loading import CountedField, Question
from sensmap.plotting.style import draw_and_save

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "UPPERMAP"
_MEANINGS = {
    "DET_ML": "the likelihood of a source at this pixel, with its position fixed",
    "N_IMAGES": "images that cover the pixel",
    "AT_SOURCE": "1 where a detected source counts as the target, and is not in the background",
}


@dataclass(frozen=True, eq=False, repr=False)
class UpperLimitMap:
    """Upper limits and forced fits of a source at the centre of each pixel.

    Attributes
    ----------
    images
        By name, NaN outside the field: ``COUNTS_UPPER``, ``RATE_UPPER`` and ``FLUX_UPPER`` as far
        as the inputs allow; the forced fit in the last of these quantities, such as ``FLUX``;
        ``DET_ML``, ``N_IMAGES`` and ``AT_SOURCE``.
    units
        The FITS unit of each quantity.
    """

    images: dict[str, NDArray]
    units: dict[str, str]
    counted: CountedField
    question: Question
    background_words: str

    @classmethod
    def solve(cls, counted: CountedField, question: Question, *, progress: bool) -> "UpperLimitMap":
        observation, photometer = counted.observation, counted.photometer(question)
        with progress_bar(observation.field.shape[0], "row", show=progress) as advance:
            maps = photometer.maps(advance)
        factors: dict[str, Any] = {"COUNTS": maps["counts_per_rate"]}
        factors |= {name: np.float32(factor) for name, factor in counted.per_rate.items()}
        images = {f"{name}_UPPER": maps["upper"] * factor for name, factor in factors.items()}
        *_, last = factors
        images[last] = maps["best"] * factors[last]
        images |= {"DET_ML": maps["detml"], "N_IMAGES": maps["n_images"]}
        images["AT_SOURCE"] = maps["at_source"]
        units = {name: amplitude_unit(name, observation.exposure_unit) for name in factors}
        return cls(images, units, counted, question, counted.background_words(photometer))

    def __repr__(self) -> str:
        return self.summary()

    @property
    def wcs(self) -> WCS:
        return self.counted.observation.wcs

    @property
    def inputs(self) -> tuple[PathLike, ...]:
        """The files that it was made from, which are never overwritten."""
        return tuple(self.counted.files)

    def summary(self) -> str:
        """What `sensmap upper-limits` prints."""
        inside = self.images["N_IMAGES"] > 0
        lines = [("Limit", self.question.words), ("Background", self.background_words)]
        lines.append(("Pixels", f"{np.count_nonzero(inside)} have a limit"))
        for quantity, unit in self.units.items():
            limits = self.images[f"{quantity}_UPPER"][inside]
            text = f"median {np.median(limits):.3g}, lowest {limits.min():.3g} {unit}"
            lines.append((f"{quantity}_UPPER", text))
        return labelled_lines(lines + [("Note", note) for note in self.counted.observation.notes])

    def to_hdulist(self) -> fits.HDUList:
        """The output file in memory. Its images are this result's arrays, not copies."""
        counted, observation = self.counted, self.counted.observation
        primary = stamped_primary(KIND)
        primary.header.extend(observation_cards(observation.header))
        primary.header.extend(self.question.cards())
        if self.question.eef is None:
            primary.header["ECUT"] = observation.field.ecut, "[pixel] fit radius"
        primary.header["BACKGRND"] = self.background_words
        cards = input_cards(observation, counted.files, counted.options)
        primary.header.extend(cards, strip=False, end=True)
        frame, hdus = frame_header(self.wcs, observation.header), [primary]
        frame["SMKIND"] = KIND
        for name, image in self.images.items():
            kind = "upper limit" if name.endswith("_UPPER") else "best fit"
            meaning = _MEANINGS.get(name, f"the {kind} of a source at this pixel")
            unit = self.units.get(name.removesuffix("_UPPER"))
            hdus.append(image_hdu(image, name, frame, unit, meaning))
        return fits.HDUList(hdus)

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write `to_hdulist` atomically. An input is never overwritten."""
        check_output(path, overwrite=overwrite, inputs=self.inputs)
        write_hdulist(self.to_hdulist(), path)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the limits on sky axes, and save the picture if `path` is given."""
        from sensmap.plotting.upper_limits import draw_upper_map

        draw = partial(draw_upper_map, self.to_hdulist())
        return draw_and_save(draw, path, overwrite=overwrite, inputs=self.inputs)
