"""Time `sensmap survey` on a mosaic of three-camera pointings, against their maps one by one.

usage: python -m scripts.benchmarks.survey [POINTINGS [OVERLAP ...]]   (default: 100 deepest)

The inputs, the work and the results take about 9 MB for each pointing, under TMPDIR.
"""

import gzip
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from astropy.io import fits

import sensmap
from sensmap.missions.epic.cameras import EPIC

COMMAND = [sys.executable, "-c", "from sensmap.cli.main import main; exit(main())", "survey"]
#: Roll in degrees, and seconds. Every pointing is one of these under its own headers.
DESIGNS = ((112, 30e3), (293, 12e3), (75, 60e3), (250, 20e3), (131, 45e3))
SPACING_DEG = 1320 / 3600
#: The maps of this many pointings are timed, and stand for all.
SAMPLE = 20
MEGABYTE = 2**20


def packed_designs():
    """For each design and file name: the headers, and the data already gzipped."""
    designs = []
    for roll, seconds in DESIGNS:
        files = {}
        for camera in EPIC:
            pointing = sensmap.synthetic_pointing(camera=camera, roll=roll, exposure=seconds)
            for name, hdus in pointing.pipeline_files().items():
                data = hdus[-1].data.astype(hdus[-1].data.dtype.newbyteorder(">")).tobytes()
                padded = data + bytes(-len(data) % 2880)
                files[name[11:]] = [hdu.header for hdu in hdus], gzip.compress(padded, 4)
        designs.append(files)
    return designs


def write_pointings(folder, count):
    """Pipeline folders on a square grid. A gzip file may be a chain of gzipped parts."""
    designs, side = packed_designs(), int(np.ceil(np.sqrt(count)))
    for index in range(count):
        row, column = divmod(index, side)
        dec = (row - side / 2) * SPACING_DEG
        ra = 150 + (column - side / 2) * SPACING_DEG / np.cos(np.radians(dec))
        obs_id = f"9{index:09d}"
        (folder / obs_id).mkdir(parents=True)
        for name, (headers, data) in designs[(column + 2 * row) % len(designs)].items():
            headers[-1].update(CRVAL1=ra, CRVAL2=dec, RA_PNT=ra, DEC_PNT=dec, OBS_ID=obs_id)
            text = "".join(header.tostring() for header in headers).encode()
            (folder / obs_id / f"P{obs_id}{name}").write_bytes(gzip.compress(text) + data)


def time_maps(folders):
    """Wall and CPU seconds of a warm `sensitivity_map` call, on average."""
    sensmap.sensitivity_map(folders[0])
    start = np.array([time.perf_counter(), time.process_time()])
    for folder in folders:
        sensmap.sensitivity_map(folder)
    return ([time.perf_counter(), time.process_time()] - start) / len(folders)


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def time_survey(words):
    """Wall and CPU seconds, and the peak of the resident memory of all its processes added up."""
    start, cpu, peak = time.perf_counter(), children_cpu(), 0
    process = psutil.Popen([*COMMAND, *words, "--quiet"])
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return time.perf_counter() - start, children_cpu() - cpu, peak / MEGABYTE


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / MEGABYTE


def main(count=100, *overlaps):
    count = int(count)
    with TemporaryDirectory() as name:
        inputs = Path(name, "inputs")
        write_pointings(inputs, count)
        wall, cpu = count * time_maps(sorted(inputs.iterdir())[:SAMPLE])
        print(f"{count} pointings, {megabytes(inputs):.0f} MB")
        print(f"their maps: {wall:.1f} s, {cpu:.1f} s of CPU")
        for overlap in overlaps or ["deepest"]:
            output = Path(name, overlap)
            took, used, peak = time_survey([inputs, "--overlap", overlap, "-o", output])
            header = fits.getheader(output / "coverage.fits")
            summed = fits.getdata(output / "coverage.fits", "POINTINGS")["AREA"].sum()
            print(
                f"{overlap}: {took:.1f} s ({took / wall:.2f} x), {used:.1f} s of CPU "
                f"({used / cpu:.2f} x), {peak:.0f} MB of memory, "
                f"{megabytes(output):.0f} MB written; "
                f"{header['AREA']:.2f} deg2, {1 - header['AREA'] / summed:.0%} less than the sum, "
                f"{header['OVERAREA'] / header['AREA']:.0%} of it in several pointings",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
