import sys

import numpy as np
import pytest

import sensmap.missions
from sensmap import SensmapError
from sensmap.missions.registry import all_missions
from sensmap.observation.loading import load_observation
from sensmap.observation.requests import folder_counts
from tests.headers import KING, hdu

MODULE = r"""
import re
from dataclasses import replace

from sensmap.missions.bands import Band
from sensmap.missions.base import Camera, FoundAxis, LoadedPsf, Mission
from sensmap.missions.facts import Product, number
from sensmap.psf.profiles import GaussianPsf


class Flat:
    origin = "the Kestrel handbook"
    def ecf(self, band): return 3.0
    def flux(self, band): return band.high - band.low
    def rate(self, band): return 3.0 * self.flux(band)
    def mean_energy_kev(self, band): return (band.low + band.high) / 2


class Kestrel(Mission):
    telescope = "KESTREL"
    cameras = (Camera("Left", "l(eft)?"), Camera("Right", "r(ight)?"))

    def read_facts(self, header, product):
        band = Band(number(header, "E_LO"), number(header, "E_HI"))
        return replace(super().read_facts(header, product), band=band)

    def psf(self, facts, energy_kev):
        return LoadedPsf(GaussianPsf(10 * energy_kev), "built in")

    def find_axis(self, facts, coverage, is_exposure):
        return FoundAxis((7.0, 9.0), "the handbook")

    def conversion(self, facts, spectrum):
        return Flat()

    def parse_name(self, path):
        if match := re.fullmatch(r"k_([lr])(\d)_(\w+)\.fits", path.name):
            camera = self.camera_called(match[1])
            return Product(path, "1", camera, "", match[3], int(match[2]), merged=True)


MISSION = Kestrel()
"""


@pytest.fixture
def kestrel(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("missions")
    (folder / "kestrel.py").write_text(MODULE)
    monkeypatch.setattr(sensmap.missions, "__path__", [*sensmap.missions.__path__, str(folder)])
    all_missions.cache_clear()
    yield
    all_missions.cache_clear()
    del sys.modules["sensmap.missions.kestrel"]


def test_a_new_mission_is_one_module(kestrel, tmp_path):
    for camera, band, (low, high) in [("l", 1, (1, 2)), ("l", 2, (2, 5)), ("r", 1, (1, 2))]:
        for kind, value in [("background", 0.1), ("exposure", 1e4), ("counts", 0)]:
            image = hdu(value, TELESCOP="Kestrel", INSTRUME=camera, E_LO=low, E_HI=high)
            image.writeto(tmp_path / f"k_{camera}{band}_{kind}.fits")
    observation = load_observation(tmp_path)
    assert [(i.camera, i.psf) for i in observation.inputs] == [
        ("Left", "gaussian:15"),
        ("Left", "gaussian:35"),
        ("Right", "gaussian:15"),
    ]
    assert [i.ecf for i in observation.inputs] == pytest.approx([0.75, 2.25, 0.75])
    assert observation.field.images[0].geometry.axis == pytest.approx((7, 9))
    assert [path.name for path in folder_counts(tmp_path, "right")] == ["k_r1_counts.fits"]
    result = sensmap.sensitivity_map(tmp_path, select="right", sources="none")
    assert np.nanmin(result.flux["MEAN"]) > 0


@pytest.mark.parametrize(
    ("telescope", "first", "second"),
    [
        ("NuSTAR", {"INSTRUME": "FPMA"}, {"INSTRUME": "FPMB"}),
        ("eROSITA", {"INSTRUME": "TM1"}, {"INSTRUME": "TM2"}),
        ("eROSITA", *({"INSTRUME": "merged", "INSTRUM1": name} for name in ("TM1", "TM2"))),
        ("EP", *({"INSTRUME": "FXT", "DETNAM": name} for name in ("FXTA", "FXTB"))),
    ],
)
def test_two_modules_are_two_cameras(telescope, first, second):
    def image(value, module):
        return hdu(value, TELESCOP=telescope, OBS_ID="123", **module)

    options = {"psf": KING, "band": "3:8"}
    both = load_observation([image(0.2, first), image(0.3, second)], **options)
    assert len({inputs.camera for inputs in both.inputs}) == 2
    with pytest.raises(SensmapError, match="count twice"):
        load_observation([image(0.2, first), image(0.3, first)], **options)
    with pytest.raises(SensmapError, match="in the order of the backgrounds"):
        load_observation(image(0.2, first), exposure=image(1e4, second), **options)
    own = both.inputs[0].camera
    load_observation(image(0.2, first), exposure=image(1e4, second), instrument=own, **options)


def test_merged_modules_share_photons_only_if_they_share_a_module():
    def merged(*modules):
        cards = {f"INSTRUM{i}": f"TM{module}" for i, module in enumerate(modules, start=1)}
        return hdu(TELESCOP="eROSITA", INSTRUME="merged", OBS_ID="1", **cards)

    load_observation([merged(1, 2, 3, 4, 6), merged(5, 7)], band="0.5:2")
    with pytest.raises(SensmapError, match="count twice"):
        load_observation([merged(1, 2, 5), merged(5)], band="0.5:2")
