"""The example files: a synthetic field, and a small survey with its catalogue."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from astropy.io import fits

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, atomic_write, check_output
from sensmap.io.outputs import write_fits
from sensmap.missions.epic.cameras import EPIC
from sensmap.missions.epic.synthetic_files import SyntheticPointing, synthetic_pointing

#: The tutorial's survey. For each OBS_ID: RA, Dec and roll in degrees, and seconds of exposure.
TUTORIAL_POINTINGS = {
    "9000000101": (150.00, 2.00, 112.0, 30_000.0),
    "9000000201": (150.33, 2.02, 110.0, 60_000.0),
    "9000000301": (150.02, 2.33, 293.0, 20_000.0),
    "9000000401": (150.35, 2.34, 291.0, 45_000.0),
}


Pointings = dict[str, list[SyntheticPointing]]


def write_example(folder: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write a synthetic pn field and a small survey to try sensmap on.

    The field is `counts.fits`, `bkg.fits`, `exp.fits` and `mask.fits`. The survey is four
    overlapping three-camera pipeline folders under `survey/`, listed in `manifest.csv`. All are in
    band 4. `catalogue.fits` is what a blind search finds in that survey, on a crowded sky.

    Returns
    -------
    The files that were written. If one cannot be, none is.
    """
    folder = Path(folder)
    survey = {
        obs_id: [
            synthetic_pointing(
                camera=camera, ra=ra, dec=dec, roll=roll, exposure=seconds, size=560, obs_id=obs_id
            )
            for camera in EPIC
        ]
        for obs_id, (ra, dec, roll, seconds) in TUTORIAL_POINTINGS.items()
    }
    field = synthetic_pointing()
    files = {folder / name: content for name, content in _map_files(field, survey)}
    observed = [folder / "counts.fits", folder / "catalogue.fits"]
    # Existing folders go first, so that a refusal leaves no new ones behind.
    for path in sorted([*files, *observed], key=lambda path: not path.parent.is_dir()):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SensmapError(f"{path.parent}: cannot be a folder: {error.strerror}") from error
        check_output(path, overwrite=overwrite)
    files |= zip(observed, _observe(field, survey), strict=True)
    with ExitStack() as pending:
        for path, content in files.items():
            temporary = pending.enter_context(atomic_write(path))
            if isinstance(content, str):
                temporary.write_text(content, encoding="utf-8")
            else:
                write_fits(content, temporary)
    return list(files)


def _map_files(
    field: SyntheticPointing, survey: Pointings
) -> Iterator[tuple[str, fits.HDUList | str]]:
    for name, hdu in (("bkg", field.background), ("exp", field.exposure), ("mask", field.mask)):
        yield f"{name}.fits", fits.HDUList([hdu])
    manifest = ["pointing,background,exposure,mask"]
    for obs_id, pointings in survey.items():
        for pointing in pointings:
            files = {f"survey/{obs_id}/{n}": hdus for n, hdus in pointing.pipeline_files().items()}
            manifest.append(",".join([obs_id, *files]))
            yield from files.items()
    yield "manifest.csv", "\n".join(manifest) + "\n"


def _observe(field: SyntheticPointing, survey: Pointings) -> tuple[fits.HDUList, fits.HDUList]:
    """The field's counts image and the survey's catalogue."""
    # These bring the kernels, which `synthetic_pointing` can do without.
    from sensmap.observation.loading import load_observation
    from sensmap.skies.example_catalogue import example_sky

    observations = {
        obs_id: load_observation(
            [image.background for image in images],
            exposure=[image.exposure for image in images],
            mask=[image.mask for image in images],
        )
        for obs_id, images in survey.items()
    }
    sky, header = example_sky(observations), field.background.header.copy()
    # The field is the first pointing's pn exposure, in a wider frame.
    counts = sky.counts[header["OBS_ID"]][list(EPIC).index(field.camera)]
    counts = np.pad(counts, (header["NAXIS1"] - len(counts)) // 2).astype(np.int32)
    header["CONTENT"] = "EPIC IMAGE"
    return fits.HDUList([fits.PrimaryHDU(counts, header)]), sky.catalogue_file()
