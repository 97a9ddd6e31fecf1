"""Skies for a user's own pipeline: the images that go out, and the lists that come back."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.on_field import read_listed
from sensmap.errors import SensmapError
from sensmap.io.outputs import stamped_primary, table_hdu
from sensmap.io.tables import TableSource, source_name
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.records import Observation
from sensmap.simulation.injections import KIND, counts_header
from sensmap.skies.trials import Outcomes, Trials
from sensmap.sky.frames import pixel_to_radec

# A list is of its sky if it has most of the sources this far above the limit.
_PLAIN_TO_SEE = 3.0


def sky_files(
    trials: Trials, observation: Observation, skies: int
) -> dict[str, Callable[[], fits.HDUList]]:
    """What makes each file, by name: ``counts_0001.FTZ`` or ``counts_0001_1.FTZ``, and truth."""
    images, frame = range(len(observation.inputs)), trials.detector.frame
    headers = [counts_header(observation, image) for image in images]

    @lru_cache(maxsize=8)
    def observed(number: int) -> NDArray:
        return trials.maker.observe(*trials.sky(number))

    def counts(number: int, image: int) -> fits.HDUList:
        data = frame.image(observed(number)[image], observation.field.shape).astype(">i4")
        return fits.HDUList([fits.PrimaryHDU(data, headers[image])])

    files = {}
    for number in range(1, skies + 1):
        for image in images:
            which = f"_{image + 1}" * (len(images) > 1)
            files[f"counts_{number:04}{which}.FTZ"] = partial(counts, number, image)
        files[f"truth_{number:04}.fits"] = partial(_truth, trials, observation, number)
    return dict(files)


def _truth(trials: Trials, observation: Observation, number: int) -> fits.HDUList:
    sky = trials.sky(number)[0]
    x, y = sky.positions.T
    table = Table(pixel_to_radec(observation.wcs, x, y), names=("RA", "DEC"), units=("deg",) * 2)
    table.update({"X_IMA": x + 1, "Y_IMA": y + 1, "RATE": sky.rates})
    if observation.total_ecf:
        table["FLUX"] = sky.rates / (observation.total_ecf * ECF_UNIT)
    table["EXT"] = sky.core_radii * observation.field.images[0].geometry.pixel_arcsec
    table["EXT"].unit, table.meta = "arcsec", {"SEED": trials.plan.seed, "SKY": number}
    return fits.HDUList([stamped_primary(KIND), table_hdu(table, "TRUTH")])


def score_lists(trials: Trials, observation: Observation, lists: Sequence[TableSource]) -> Outcomes:
    """The first list is of the first sky, and so on."""
    parts, limits = [], trials.plan.limits.reshape(-1)
    for number, source in enumerate(lists, start=1):
        parts.append(own := trials.score(trials.sky(number)[0], read_listed(source, observation)))
        bright = (own.true > _PLAIN_TO_SEE * limits[own.pixel]) & ~own.is_cluster
        found, expected = np.isfinite(own.fitted[bright]).sum(), bright.sum()
        if found < expected / 2 - np.sqrt(expected):
            raise SensmapError(
                f"{source_name(source, 'a list')}: has {found} of the {expected} bright sources of "
                f"sky {number}; give the lists in order, with the options and seed of the images"
            )
    return Outcomes.join(parts)
