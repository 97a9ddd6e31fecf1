"""The files that go to emldetect for a calibration, and the source lists that come back."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.reading import read_catalogue
from sensmap.compiled.threads import run_in_threads
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, atomic_write, check_output
from sensmap.io.hdus import frame_header, observation_cards
from sensmap.io.images import read_image
from sensmap.io.outputs import stamp, stamped_primary, write_fits
from sensmap.io.tables import TableSource
from sensmap.missions.registry import find_camera
from sensmap.observation.records import Observation
from sensmap.simulation.nodes import Nodes
from sensmap.sky.frames import DETECTOR_UNIT_ARCSEC, pixel_to_radec, radec_to_pixel
from sensmap.sky.physical import physical_axis, physical_cards, to_physical
from sensmap.theory.detml import delta_c_from_detml

KIND = "INJECTION"
_MATCH_PIXELS = 5
# SAS counts sky positions in detector units, with this value at the tangent point.
_PHYSICAL_CENTRE = 25921


def counts_header(observation: Observation, image: int = 0) -> fits.Header:
    """For a simulated image: the observation's own keywords, and those that eboxdetect needs."""
    header = frame_header(observation.wcs, observation.header)
    header.extend(observation_cards(observation.header))
    inputs = observation.inputs[image]
    if image and inputs.background.spec:  # The observation's own keywords are the first image's.
        header.extend(observation_cards(read_image(inputs.background.spec).header), update=True)
    header.setdefault("EXP_ID", f"{inputs.obs_id or '0' * 10}001")
    transform = to_physical(header)
    if transform is None:  # The pipeline's maps have lost it.
        step = observation.field.images[0].geometry.pixel_arcsec / DETECTOR_UNIT_ARCSEC
        transform = np.diag([step, step, 1.0])
        transform[:2, 2] = _PHYSICAL_CENTRE - step * observation.wcs.wcs.crpix
    header.update(physical_cards(transform, physical_axis(header)) | stamp(KIND))
    return header


def write_files(
    folder: PathLike,
    files: Mapping[str, Callable[[], fits.HDUList]],
    *,
    overwrite: bool,
    inputs: Collection[Path],
    threads: int | None,
) -> list[Path]:
    """Make and write each named file in a folder. If one cannot be written, none is."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [check_output(Path(folder, name), overwrite=overwrite, inputs=inputs) for name in files]
    with ExitStack() as pending:
        temporaries = {path.name: pending.enter_context(atomic_write(path)) for path in paths}
        for _ in run_in_threads(lambda n: write_fits(files[n](), temporaries[n]), files, threads):
            pass
    return paths


def position_list(observation: Observation, nodes: Nodes) -> fits.HDUList:
    """The nodes as eboxdetect lists sources: for each, a summary row and the image's row."""
    (image,) = observation.field.images
    x, y = nodes.pixels.T
    assert image.exposure is not None
    counts = nodes.rate * image.exposure[y, x]
    ra, dec = pixel_to_radec(observation.wcs, x, y)
    measured = {"SCTS": counts, "SCTS_ERR": np.sqrt(counts), "X_IMA": x + 1, "Y_IMA": y + 1}
    measured |= {"RATE": nodes.rate, "BG_MAP": image.background[y, x]}
    # A high likelihood keeps every node above emldetect's cut on its input.
    measured |= {"EXP_MAP": image.exposure[y, x], "LIKE": np.full(len(x), 100)}
    table = Table({"BOX_ID_SRC": np.arange(1, len(x) + 1, dtype=np.int32), "RA": ra, "DEC": dec})
    table.update({name: np.asarray(values, np.float32) for name, values in measured.items()})
    table = table[np.repeat(np.arange(len(x)), 2)]
    camera = find_camera(observation.inputs[0].camera).list_id or 1
    table["ID_INST"], table["ID_BAND"] = np.tile(np.array([[0, camera], [0, 1]], np.int32), len(x))
    hdu = fits.BinTableHDU(table, name="SRCLIST")
    hdu.header.extend(observation_cards(observation.header))
    return fits.HDUList([stamped_primary(KIND), hdu])


def read_recovered(
    lists: Iterable[TableSource], observation: Observation, nodes: Nodes, detml: float
) -> list[tuple[NDArray, NDArray]]:
    """For each node, the fitted rate and the ΔC of the nearest source in each list."""
    rows = []
    for source in lists:
        catalogue = read_catalogue(source)
        values = np.column_stack([catalogue.numbers("RATE"), catalogue.numbers("DET_ML")])
        if len(values) == 0:
            continue
        found = np.column_stack(radec_to_pixel(observation.wcs, *catalogue.positions()))
        distance = np.nan_to_num(np.hypot(*(nodes.pixels[:, None] - found).T), nan=np.inf)
        near = distance.min(axis=0) <= _MATCH_PIXELS
        rows.append(np.column_stack([np.flatnonzero(near), values[distance.argmin(axis=0)[near]]]))
    matched = np.vstack([np.empty((0, 3)), *rows])
    node, rate, likelihood = matched[np.isfinite(matched).all(axis=1)].T
    if len(node) == 0:
        raise SensmapError("no source in the lists lies at an injected position of this field")
    if likelihood.min() > max(1.2, 0.4 * detml - 2):
        raise SensmapError(
            f"the lists stop at DET_ML {likelihood.min():.2g}, which would bias R upwards; "
            "run emldetect with mlmin=1"
        )
    delta_c = delta_c_from_detml(np.fmax(likelihood, 0))
    return [(rate[node == index], delta_c[node == index]) for index in range(len(nodes.rate))]
