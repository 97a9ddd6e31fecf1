"""Write files.tar.xz: a small file of each kind in format 1, with its synthetic inputs.

Only release 0.1.1 can do that, so run this in an environment that has it:

    python tests/format_1/write.py
"""

import lzma
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.table import Table

import sensmap

ARCHIVE = Path(__file__).resolve().with_name("files.tar.xz")
CURVES = {"percentiles": [10], "completeness": [90]}


def write_inputs():
    for name, ra in (("a", 150.0), ("b", 150.002)):
        field = sensmap.synthetic_pointing(ra=ra, size=8, obs_id=f"{ord(name):010d}")
        field.background.writeto(f"bkg_{name}.fits")
        field.exposure.writeto(f"exp_{name}.fits")
    rows = [f"{name},bkg_{name}.fits,exp_{name}.fits\n" for name in "ab"]
    Path("manifest.csv").write_text("".join(["pointing,background,exposure\n", *rows]))
    random, number = np.random.default_rng(1), 40
    columns = {
        "RA": random.uniform(149.996, 150.004, number),
        "DEC": random.uniform(1.996, 2.004, number),
        "FLUX": 1.5e-15 / random.random(number),
        "Z": random.uniform(0.2, 3, number),
    }
    Table(columns).write("catalogue.fits")


def write_results():
    field = {"background": "bkg_a.fits", "exposure": "exp_a.fits"}
    fluxes = {"coverage": "map.fits", "flux_column": "FLUX"}
    sensmap.sensitivity_map(**field, **CURVES).write("map.fits")
    sensmap.survey_coverage("manifest.csv", "survey", overlap="any", **CURVES)
    Path("survey/survey.png").unlink()
    sensmap.sky_coverage("map.fits").write("coverage.fits")
    sensmap.sky_coverage("map.fits", curve="PROB").write("coverage.dat")
    sensmap.lognlogs("catalogue.fits", **fluxes, model="single").write("lognlogs.ecsv")
    sensmap.luminosity_function("catalogue.fits", **fluxes, redshift_column="Z").write("xlf.ecsv")
    sensmap.probe("map.fits", "catalogue.fits", prior="lognlogs.ecsv").write("probe.fits")
    sensmap.probe("survey", "catalogue.fits", slope=1.6).write("probe_survey.fits")
    wide = sensmap.synthetic_pointing(size=40)
    sensmap.calibrate(wide.background, exposure=wide.exposure, fits=2000).write("grid.ecsv")
    np.save("with_grid.npy", sensmap.sensitivity_map(**field, calibration="grid.ecsv").flux["MEAN"])
    sensmap.validate(**field, fits=150).write("validate.ecsv")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    assert sensmap.__version__ == "0.1.1"
    with TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        write_results()
        with tarfile.open(ARCHIVE, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
            archive.add(".", filter=anonymous)
