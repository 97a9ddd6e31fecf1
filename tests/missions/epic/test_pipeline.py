import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError
from sensmap.missions.folders import is_pipeline_folder, parse_selection, scan_folder
from sensmap.observation.loading import load_observation
from tests.headers import hdu


def touch(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / f"P0123456789{name}000.FTZ").touch()
    return folder


@pytest.fixture
def folder(tmp_path):
    kinds = ("X000BKGMAP", "X000MEXPMP", "S001EXPMAP", "U002EXPMAP", "S001IMAGE_")
    for camera in ("M1", "M2", "PN", "EP"):
        touch(tmp_path / "pps", *(f"{camera}{kind}{band}" for kind in kinds for band in "123458"))
        touch(tmp_path / "pps", f"{camera}X000DETMSK1")
    return tmp_path


def test_the_default_is_all_cameras_in_five_bands_with_merged_exposures(folder):
    images = scan_folder(folder)
    cameras = ("pn", "MOS1", "MOS2")
    assert [(i.camera, i.band) for i in images] == [(c, b) for c in cameras for b in range(1, 6)]
    for image in images:
        assert image.exposure.name == image.background.name.replace("BKGMAP", "MEXPMP")
        assert image.mask.name == image.background.name[:17] + "DETMSK1000.FTZ"
    assert is_pipeline_folder(folder)
    assert not is_pipeline_folder(folder / "elsewhere")


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("pn:4", "pn4"),
        ("EPN: 4", "pn4"),
        ("8", "pn8 MOS18 MOS28"),
        (4, "pn4 MOS14 MOS24"),
        ("m2", "MOS21 MOS22 MOS23 MOS24 MOS25"),
        ("MOS1,MOS2:2-3", "MOS12 MOS13 MOS22 MOS23"),
        ("mos1:1,pn:4,5", "pn4 pn5 MOS11"),
        (["pn:4", "pn:4", "mos2:8"], "pn4 MOS28"),
    ],
)
def test_selections(folder, select, expected):
    assert " ".join(f"{i.camera}{i.band}" for i in scan_folder(folder, select)) == expected


@given(st.text("pnmos12349:,- é", max_size=12))
def test_any_selection_is_understood_or_refused(text):
    try:
        groups = parse_selection(text)
    except SensmapError:
        return
    assert all(cameras or bands for cameras, bands in groups)


def test_single_exposures_pair_with_their_own_maps(tmp_path):
    kinds = [f"PN{e}{kind}4" for e in ("S001", "U002") for kind in ("BKGMAP", "EXPMAP")]
    images = scan_folder(touch(tmp_path, *kinds, "PNX000MEXPMP4"))
    assert [image.exposure.name[13:23] for image in images] == ["S001EXPMAP", "U002EXPMAP"]
    assert len(scan_folder(touch(tmp_path, "PNX000BKGMAP4"))) == 1


@pytest.mark.parametrize(
    ("names", "select", "cause"),
    [
        ([], None, "holds no pipeline background"),
        (["PNX000BKGMAP8"], None, "--select can take pn:8"),
        (["PNX000BKGMAP4"], "pn,mos1:4", "no background map for MOS1:4"),
        (["PNX000BKGMAP4"], "acis", "neither a camera"),
        (["PNX000BKGMAP4", "PNS001EXPMAP4", "PNU002EXPMAP4"], None, "covers 2 exposures"),
        (["PNX000BKGMAP4", "PNS001EXPMAP4", "M1X000BKGMAP4"], None, "no exposure map"),
    ],
)
def test_folders_that_are_refused(tmp_path, names, select, cause):
    with pytest.raises(SensmapError, match=cause):
        scan_folder(touch(tmp_path, *names), select)


def test_names_supply_what_headers_lack_and_masks_are_shared(tmp_path):
    maps = {"PNX000DETMSK1": 1, "M1X000BKGMAP2": 0.1, "M1X000MEXPMP2": 3e4}
    maps |= {f"PNX000{kind}{b}": v for b in (1, 2) for kind, v in (("BKGMAP", 1), ("MEXPMP", 1e4))}
    for name, value in maps.items():
        hdu(value, FILTER="Thin1").writeto(tmp_path / f"P0123456789{name}000.FIT")
    observation = load_observation(tmp_path)
    first, second, third = observation.field.images
    assert [f"{i.camera}:{i.band}" for i in observation.inputs] == ["pn:1", "pn:2", "MOS1:2"]
    assert first.mask is second.mask
    assert first.mask is not None
    assert third.mask is None
    assert len(observation.paths) == len(maps)
    assert load_observation(tmp_path, select="mos1").total_ecf == pytest.approx(1.7461)
    with pytest.raises(SensmapError, match="either folders or files"):
        load_observation(tmp_path, exposure=hdu(1e4))
