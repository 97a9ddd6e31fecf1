import tracemalloc

import numpy as np
import pytest
from astropy.io import fits

from sensmap import SensmapError
from sensmap.io.images import read_image
from sensmap.missions.bands import BANDS, Band
from sensmap.observation.loading import load_observation
from tests.headers import INSTRUME, KING, epic, hdu, saved, sky_wcs

A1835 = "a1835-mos2/P0098010101M2{}3000.FTZ"
BACKGROUND, EXPOSURE, COUNTS = map(A1835.format, ("X000BKGMAP", "U009EXPMAP", "U009IMAGE_"))


def shares(observation):
    return [image.share for image in observation.field.images]


def test_abell_1835_takes_its_facts_from_both_headers(real_data):
    observation = load_observation(real_data / BACKGROUND, exposure=real_data / EXPOSURE)
    (inputs,) = observation.inputs
    assert (inputs.camera, inputs.band, inputs.filter) == ("MOS2", BANDS[3], "Thin1")
    assert observation.total_ecf == pytest.approx(2.0426)
    assert (inputs.origins["axis"], observation.notes) == ("pointing and roll", ())
    assert observation.header["PA_PNT"] == pytest.approx(297.92688)
    assert observation.field.images[0].usable().sum() == 135_050
    assert load_observation(real_data / "a1835-mos2").paths == observation.paths


def test_a_renamed_pipeline_background_keeps_its_band(real_data):
    with fits.open(real_data / BACKGROUND) as hdus:
        observation = load_observation(hdus[0])
    assert (observation.inputs[0].band, observation.total_ecf) == (BANDS[3], None)


@pytest.mark.parametrize(
    ("background", "exposure", "cause"),
    [
        (EXPOSURE, BACKGROUND, "swapped"),
        (EXPOSURE, None, "is an exposure map"),
        (COUNTS, EXPOSURE, "raw counts"),
        (BACKGROUND, BACKGROUND, "both as the background and as the exposure"),
        (BACKGROUND, COUNTS, "raw counts"),
        (
            BACKGROUND,
            "overlapping-pointings/0201901401_mos2_exp1-0.50-2.00keVexpmap.fits.gz",
            "sky",
        ),
        ("overlapping-pointings/0201901401_mos1_exp1-2.00-10.00keVimg.fits.gz", None, "raw counts"),
        ("overlapping-pointings/0201901401_pn_exp1-0.50-2.00keVexpmap.fits.gz", None, "exposure"),
        ("esas-pn/pnS003-back-im-sky-500-10000.fits.gz", None, "--sky-background"),
        ("erosita/DetMask.fits.gz", None, "is a mask"),
        ("erosita/AreaTable.fits.gz", None, "holds a table"),
    ],
)
def test_real_files_in_the_wrong_place(real_data, background, exposure, cause):
    with pytest.raises(SensmapError, match=cause):
        load_observation(real_data / background, exposure=exposure and real_data / exposure)


def test_esas_maps_with_a_sky_background(real_data):
    background, exposure, mask = (
        real_data / f"esas-pn/pnS003-{kind}-500-10000.fits.gz"
        for kind in ("back-im-sky", "exp-im", "mask-im")
    )
    observation = load_observation(background, exposure=exposure, mask=mask, sky_background=2e-3)
    (image,), (inputs,) = observation.field.images, observation.inputs
    assert (inputs.camera, inputs.band, observation.total_ecf) == ("pn", Band(0.5, 10), None)
    particles, usable = read_image(background).data, image.usable()
    expected = particles + 2e-3 * (2.5 / 60) ** 2 * image.exposure
    np.testing.assert_allclose(image.background[usable], expected[usable], rtol=1e-4)
    assert usable.any()
    assert not image.background[particles == 0].any()


def test_erosita_has_a_psf_of_its_own(real_data):
    folder = real_data / "erosita"
    observation = load_observation(
        folder / "BackgrImage_022.fits.gz", mask=folder / "DetMask.fits.gz"
    )
    assert observation.inputs[0].psf.startswith("eROSITA pointed")


@pytest.mark.parametrize(
    "name",
    [
        "pn-detector-frame/pn_expo_500_2000_detxy.ds",
        "overlapping-pointings/0201903501_pn_exp1-2.00-10.00keVexpmap.fits.gz",
    ],
)
def test_a_background_modelled_on_an_exposure_map_may_keep_its_header(real_data, name):
    exposure = read_image(real_data / name)
    background = (exposure.data * 2e-6 + 0.01, exposure.header)
    for partner in (None, real_data / name):
        observation = load_observation(background, exposure=partner)
        assert observation.field.images[0].geometry.pixel_arcsec < 4.36


@pytest.mark.parametrize("level", [1e-4, 0.04, 1, 7, 1000])
@pytest.mark.parametrize("exposure", [None, 2, 300, 1e6])
def test_no_plain_synthetic_map_is_refused(level, exposure):
    y, x = np.indices((40, 40))
    bad_pixels = np.random.default_rng(0).random((40, 40)) < 0.2
    for shape in (1 + 0 * x, 1 + (x > 20), x < 3, (x == 7) & (y == 9), ~bad_pixels, x / 39):
        for header in ({}, {"CREATOR": "eexpmap", "EXPOSURE": 5e3}, {"CREATOR": "esplinemap"}):
            data = np.ceil(level * shape) if level >= 1 else level * shape
            partner = exposure and hdu(exposure, **header)
            field = load_observation(hdu(data, **header), exposure=partner, psf=KING).field
            assert np.array_equal(field.images[0].usable(), shape > 0)


@pytest.mark.parametrize("mean", [0.02, 1, 30, 1000])
def test_poisson_counts_are_refused_at_any_level(mean):
    counts = np.random.default_rng(0).poisson(mean, (64, 64)).astype(np.float32)
    with pytest.raises(SensmapError, match="raw counts"):
        load_observation(hdu(counts), psf=KING)


def test_the_callers_inputs_are_neither_copied_nor_changed():
    size = 2048
    background, exposure = (epic(np.full((size, size), value, ">f4")) for value in (0.05, 1e4))
    del background.header["PA_PNT"]
    mask, wcs = np.ones((size, size), np.uint8), sky_wcs(size)
    for array in (background.data, exposure.data, mask):
        array.flags.writeable = False
    before = background.header.tostring()
    load_observation(epic())  # Fills the caches.
    tracemalloc.start()
    observation = load_observation(background, exposure=exposure, mask=(mask, wcs))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size**2 / 2
    assert np.shares_memory(observation.field.images[0].background, background.data)
    assert background.header.tostring() == before
    assert "PA_PNT" in observation.header


@pytest.mark.parametrize(
    ("keywords", "band"),
    [
        ({"DSTYP1": "FLAG", "DSTYP2": "PI", "DSVAL2": "501:1000"}, BANDS[2]),
        ({"DSTYP1": "PI", "DSVAL1": "500:"}, None),
        ({"XPROC0": "esplinemap pimin=500 pimax=2000 # (esplinemap)"}, Band(0.5, 2)),
        ({"XPROC0": "eexpmap pimin='200 500' pimax='500 1000'"}, None),
    ],
)
def test_the_band_in_a_header(keywords, band):
    observation = load_observation(epic(band=None, **keywords), exposure=hdu(1e4))
    assert observation.inputs[0].band == band
    assert (observation.total_ecf is None) == (band is None)
    assert ("no band in the headers: band 4 is assumed" in observation.notes) == (band is None)


def test_options_override_headers_once_or_for_each_image():
    observation = load_observation(
        [hdu(FILTER="Medium")] * 2, exposure=[hdu(1e4)] * 2, instrument=["pn", "m1"], band="1:2"
    )
    assert [inputs.ecf for inputs in observation.inputs] == pytest.approx([5.7673, 2.0058])
    assert observation.inputs[1].origins["camera"] == "given"
    psfs = load_observation([hdu(), hdu()], psf=[KING, "gaussian:8"]).inputs
    assert [inputs.psf for inputs in psfs] == [KING, "gaussian:8"]


def test_an_instrument_overrides_headers_that_disagree():
    options = {"exposure": epic(1e4, "MOS1"), "mask": epic(1, "MOS2"), "instrument": "pn"}
    assert load_observation(epic(), **options).total_ecf == pytest.approx(1.9527)


def test_fifteen_images_with_three_masks_in_any_order():
    pairs = [(camera, band) for camera in INSTRUME for band in range(1, 6)]
    values = {"MOS2": 3, "pn": 1, "MOS1": 2}
    observation = load_observation(
        [epic(0.05, *pair) for pair in pairs],
        exposure=[epic(1e4, *pair) for pair in pairs],
        mask=[epic(value, camera, 1) for camera, value in values.items()],
    )
    assert [image.mask[0, 0] for image in observation.field.images] == [1] * 5 + [2] * 5 + [3] * 5
    # The catalogue's own ECFs for 0.2-12 keV.
    assert observation.total_ecf == pytest.approx(3.32 + 0.93 + 0.94, rel=0.02)
    assert sum(shares(observation)[:5]) == pytest.approx(3.32 / 5.19, rel=0.02)
    assert sum(shares(observation)) == pytest.approx(1)


def test_masks_without_headers_follow_the_order_of_the_cameras():
    images = [epic(camera="MOS1", band=1), epic(camera="MOS1", band=2), epic(camera="pn")]
    for masks, expected in (([hdu(1), hdu(2)], [1, 1, 2]), (np.ones((40, 40)), [1, 1, 1])):
        field = load_observation(images, mask=masks).field
        assert [image.mask[0, 0] for image in field.images] == expected


def test_masks_of_several_observations_go_to_their_own():
    keys = [(obs, band) for obs in ("1", "2") for band in (1, 2)]
    field = load_observation(
        [epic(band=band, OBS_ID=obs) for obs, band in keys],
        mask=[epic(2, OBS_ID="2"), epic(1, OBS_ID="1")],
    ).field
    assert [image.mask[0, 0] for image in field.images] == [1, 1, 2, 2]


def test_shares_without_catalogue_ecfs():
    exposures = [hdu(1e4)] * 2
    given = load_observation([hdu()] * 2, exposure=exposures, psf=KING, ecf=np.array([3, 1]))
    assert (shares(given), given.total_ecf) == ([0.75, 0.25], 4)
    for images, options, first, note in [
        ([hdu()] * 2, {"psf": KING}, 0.5, "equally"),
        ([epic(band=None)] * 2, {}, 0.5, "bands are unknown"),
        ([epic(band=None), epic(camera="MOS1")], {}, 1.9527 / 2.6902, "bands are unknown"),
        ([epic(), epic(camera="MOS1")], {"band": "2.5:4"}, 1.9527 / 2.6902, "estimates"),
    ]:
        observation = load_observation(images, exposure=exposures, **options)
        assert (shares(observation)[0], observation.total_ecf) == (pytest.approx(first), None)
        assert any(note in line and "no flux" in line for line in observation.notes)


@pytest.mark.parametrize(
    ("unit", "factor", "kind"),
    [
        ("Primary Array", 1, "s"),
        ("ks", 1e3, "s"),
        ("cm**2 s count/photon", 1, "cm2 s"),
        ("s cm^2", 1, "cm2 s"),
        ("m2 s", 1e4, "cm2 s"),
    ],
)
def test_exposure_units(unit, factor, kind):
    observation = load_observation(epic(), exposure=epic(20, BUNIT=unit))
    assert observation.field.images[0].exposure[0, 0] == 20 * factor
    assert (observation.exposure_unit, observation.total_ecf is None) == (kind, kind != "s")


def test_each_image_of_one_band_sees_the_whole_photon_flux():
    exposures = [hdu(value, BUNIT="cm2 s") for value in (1e7, 3e6)]
    observation = load_observation([hdu()] * 2, exposure=exposures, psf=KING, ecf=[0.005] * 2)
    assert [i.share * i.exposure[0, 0] for i in observation.field.images] == [1e7, 3e6]
    assert observation.total_ecf == 0.005


def test_a_second_pointing_inside_the_first_grid_keeps_its_own_axis():
    pointing = {"RA_PNT": 150.01, "OBS_ID": "2", "wcs": sky_wcs(40, 2.0, (150.01, 2), roll=40)}
    second = epic(0.0125, **pointing)
    observation = load_observation(
        [epic(np.full((90, 90), 0.05)), second],
        exposure=[np.full((90, 90), 9), epic(9, **pointing)],
    )
    image, alone = observation.field.images[1], load_observation(second)
    assert image.usable().sum() == pytest.approx(400, rel=0.03)
    np.testing.assert_allclose(image.background[image.usable()], 0.05, rtol=1e-4)
    axis = observation.wcs.all_pix2world([image.geometry.axis], 0)[0]
    assert axis == pytest.approx(alone.inputs[0].axis, abs=1e-8)
    corner = alone.wcs.world_to_pixel(observation.wcs.pixel_to_world(0, 0))
    expected = alone.field.images[0].geometry.detector_offsets(np.array(corner))
    assert image.geometry.detector_offsets(np.zeros(2)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("size", [10, 200])
def test_an_exposure_may_be_a_cutout_or_hold_the_background(size):
    field = load_observation(hdu(), exposure=hdu(1e4, size=size), psf=KING).field
    assert field.images[0].usable().sum() == min(size, 40) ** 2


def test_an_empty_image_of_a_joint_fit_is_told():
    observation = load_observation([hdu(), hdu(0)], psf=KING)
    assert any("image 2: no usable pixel" in line for line in observation.notes)


@pytest.mark.parametrize("fraction", [0.4, 0.68, 0.95])
def test_ecut_as_an_encircled_energy_fraction(fraction):
    observation = load_observation(hdu(), psf="king:6,2", ecut=fraction)
    within = fraction * (1 - 1 / (1 + 150**2))
    assert observation.field.ecut == pytest.approx(1.5 * np.sqrt(within / (1 - within)), rel=0.01)
    assert observation.ecut_fraction == fraction


def test_ecut_of_one_stops_at_the_largest_radius():
    observation = load_observation(hdu(), psf=KING, ecut=1)
    assert (observation.field.ecut, len(observation.notes)) == (100, 1)
    assert 4 < load_observation(hdu(), psf="gaussian:10", ecut=1).field.ecut < 6


def test_a_recorded_input_is_found_again(tmp_path):
    path = saved(tmp_path / "a.fits", fits.ImageHDU(hdu().data, hdu().header))
    record = load_observation(path, psf=KING).inputs[0].background
    assert read_image(record.spec).extension == 1


ELSEWHERE, BESIDE = sky_wcs(centre=(20, -30)), sky_wcs(centre=(150.035, 2))
DETECTOR = {"CTYPE1": "DETX", "CTYPE2": "DETY", "CUNIT1": "", "CUNIT2": ""}


@pytest.mark.parametrize(
    ("background", "options", "cause"),
    [
        ([], {}, "no background"),
        (hdu(), {}, "unknown instrument"),
        (hdu(), {"instrument": "ACIS"}, "give --psf"),
        (epic(1e-5), {}, "no usable pixel: the background"),
        (epic(np.nan), {}, "no usable pixel: the background"),
        (epic(), {"exposure": hdu(0)}, "no usable pixel: the exposure"),
        (epic(), {"mask": hdu(0)}, "no usable pixel: the mask"),
        (epic(), {"exposure": hdu(1e4, ELSEWHERE)}, "other sky"),
        (epic(), {"exposure": hdu(1e4, BESIDE)}, "other sky"),
        (epic(), {"mask": hdu(1, ELSEWHERE)}, "other sky"),
        (epic(), {"exposure": epic(1e4, OBS_ID="2", DEC_PNT=2.1)}, "other sky"),
        (epic(), {"exposure": hdu(1e4, **DETECTOR)}, "cannot be matched"),
        (epic(), {"exposure": epic(1e4, "MOS1")}, "is for MOS1"),
        (epic(), {"mask": epic(1, "MOS1")}, "no mask is for pn"),
        (epic(2e4), {"exposure": epic(0.05)}, "swapped"),
        (epic(500), {"exposure": epic(0.5)}, "swapped"),
        (epic(), {"exposure": epic(CREATOR="esplinemap")}, "is a background map"),
        (epic(BUNIT="count/s"), {}, "is a rate"),
        (epic(), {"exposure": hdu(300, BUNIT="cm**2")}, "effective area"),
        (epic(), {"exposure": hdu(1e7, BUNIT="cm2 s"), "sky_background": 1}, "needs seconds"),
        ([epic(), epic(band=1)], {"exposure": [hdu(1e7, BUNIT="cm2 s"), hdu(1e4)]}, "is in s"),
        ([epic(), epic(band=9)], {}, "count twice"),
        ([epic(), epic()], {}, "count twice"),
        ([hdu(), hdu()], {"instrument": "pn", "band": [2, 9]}, "count twice"),
        ([epic(), epic(wcs=BESIDE, OBS_ID="2")], {}, "sensmap survey"),
        ([epic(), epic(wcs=ELSEWHERE, OBS_ID="2")], {}, "sensmap survey"),
        ([epic(), epic(band=1)], {"exposure": hdu(1e4)}, "unequal length"),
        ([epic(), epic(band=1)], {"exposure": [hdu(1e4), None]}, "unequal length"),
        ([epic(), epic(band=1)], {"ecf": 2}, "unequal length"),
        ([epic(), epic(band=1)], {"band": [1, 2, 3]}, "unequal length"),
        ([epic(band=band) for band in (1, 2, 3)], {"mask": [hdu(1)] * 2}, "unequal length"),
        (epic(), {"ecf": 1.95e11}, r"use 1\.95$"),
        (epic(), {"ecf": 5e-12}, "use 2$"),
        (epic(), {"ecf": 0}, "positive"),
        (epic(), {"ecf": "high"}, "must be a number"),
        (epic(), {"sky_background": 1e-3}, "needs an exposure map"),
        (epic(), {"sky_background": -1, "exposure": hdu(1e4)}, "from 0"),
        (epic(), {"ecut": 0}, "ecut"),
        (epic(), {"ecut": 100.5}, "ecut"),
        (epic(), {"ecut": np.nan}, "ecut"),
        (epic(), {"optical_axis": (2, 150)}, "not an RA and a Dec"),
        (epic(), {"optical_axis": (10, 2)}, "over 1 degree outside"),
        (epic(), {"optical_axis": (1, 2, 3)}, "RA and Dec"),
        (epic(), {"select": "pn:4"}, "pipeline folder"),
    ],
)
def test_refusals_name_the_cause_in_one_line(background, options, cause):
    with pytest.raises(SensmapError, match=cause) as caught:
        load_observation(background, **options)
    assert "\n" not in str(caught.value)


def test_one_band_of_two_exposures_is_no_overlap():
    images = [epic(EXP_ID=f"0123456789{number}") for number in ("003", "002")]
    assert shares(load_observation(images)) == [0.5, 0.5]
