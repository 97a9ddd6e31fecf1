"""Time `sensmap survey` on overlapping, fully exposed eROSITA tiles, against their maps.

    python -m scripts.benchmarks.tiles [--tiles 20] [--side 3240] [--threads N]

The tiles lie as eRASS1's do, in a folder laid out like the archive, with about 200 s and 0.01
counts a pixel in 0.2-2.3 keV. With its work and its mosaic, each takes about 0.4 GB under TMPDIR.
"""

import argparse
import resource
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from astropy.io import fits

import sensmap
from scripts.benchmarks.survey import COMMAND, MEGABYTE, megabytes

ERASS1_TILES = 2447
#: The maps of this many tiles are timed, and stand for all.
SAMPLE = 3


def write_tiles(folder, count, side, pixel_deg=1 / 900):
    """Rows of tiles whose centres lie 5/6 of a side apart. Returns each tile's folder."""
    across, spacing = int(np.ceil(np.sqrt(count))), side * pixel_deg * 5 / 6
    y, x = np.ogrid[:side, :side]
    folders = []
    for index in range(count):
        row, column = divmod(index, across)
        dec = -30 + row * spacing
        ra = 60 + column * spacing / np.cos(np.radians(dec))
        header = fits.Header()
        header.update(CTYPE1="RA---SIN", CRVAL1=ra, CRPIX1=(side + 1) / 2, CDELT1=-pixel_deg)
        header.update(CTYPE2="DEC--SIN", CRVAL2=dec, CRPIX2=(side + 1) / 2, CDELT2=pixel_deg)
        tile = f"{60 + 3 * column:03d}{120 - 3 * row:03d}"
        header.update(TELESCOP="eROSITA", INSTRUME="merged", OBS_MODE="SURVEY", SKYFIELD=int(tile))
        header.update(EMIN1=0.2, EMAX1=2.3)
        # Scans leave stripes.
        exposure = 200 + 30 * np.sin((x + 0.3 * y) / 170 + index) + 20 * np.cos(y / 900)
        background = exposure * 5e-5 * (1 + 0.2 * np.sin(x / 400) * np.cos(y / 300 + index))
        folders.append(folder / tile[3:] / tile[:3])
        (folders[-1] / "DET_010").mkdir(parents=True)
        for kind, data in (("BackgrImage", background), ("ExposureMap", exposure)):
            name = f"DET_010/em01_{tile}_024_{kind}_c010.fits"
            fits.writeto(folders[-1] / name, data.astype(np.float32), header)
    return folders


def time_maps(folders, threads):
    """Wall and CPU seconds of a warm `sensitivity_map` call, on average."""
    sensmap.sensitivity_map(folders[0], threads=threads)
    start = np.array([time.perf_counter(), time.process_time()])
    for folder in folders:
        sensmap.sensitivity_map(folder, threads=threads)
    return ([time.perf_counter(), time.process_time()] - start) / len(folders)


def time_survey(words):
    """Wall and CPU seconds, and the most resident memory that any one process reached."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    process, peak = psutil.Popen([*COMMAND, *map(str, words), "--quiet"]), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, *(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    return time.perf_counter() - start, cpu, peak / MEGABYTE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=20)
    parser.add_argument("--side", type=int, default=3240)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    with TemporaryDirectory() as name:
        inputs, output = Path(name, "archive"), Path(name, "survey")
        folders = write_tiles(inputs, given.tiles, given.side)
        wall, cpu = given.tiles * time_maps(folders[:SAMPLE], given.threads)
        print(
            f"{given.tiles} tiles of {given.side}^2; their maps: {wall:.1f} s, {cpu:.1f} s of CPU"
        )
        threads = ["--threads", given.threads] if given.threads else []
        took, used, peak = time_survey([inputs, "-o", output, *threads])
        header, whole = fits.getheader(output / "coverage.fits"), ERASS1_TILES / given.tiles
        print(
            f"survey: {took:.1f} s ({took / wall:.2f} x), {used:.1f} s of CPU "
            f"({used / cpu:.2f} x), at most {peak:.0f} MB a process; {header['AREA']:.2f} deg2, "
            f"{header['OVERAREA'] / header['AREA']:.0%} of it in several tiles\n"
            f"{ERASS1_TILES} such tiles: {whole * took / 3600:.1f} h, {whole * used / 3600:.1f} h "
            f"of CPU, {whole * megabytes(output) / 1024:.0f} GB written"
        )


if __name__ == "__main__":
    main()
