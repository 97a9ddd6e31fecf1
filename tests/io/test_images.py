import gzip
import warnings

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError
from sensmap.io.images import read_image
from sensmap.sky.pixel_areas import pixel_areas
from tests.headers import hdu, saved, sky_wcs

RAMP = np.linspace(0.01, 0.2, 1600, dtype=np.float32).reshape(40, 40)


def two_images():
    second = fits.ImageHDU(2 * RAMP, sky_wcs().to_header(), name="SECOND")
    return fits.HDUList([hdu(RAMP, INSTRUME="EPN"), second])


def test_every_real_map_reads_quietly_and_lies_where_astropy_puts_it(real_data):
    folders = ("a1835-mos2", "overlapping-pointings", "esas-pn", "pn-detector-frame", "erosita")
    paths = [path for folder in folders for path in (real_data / folder).iterdir()]
    maps = [path for path in paths if not path.name.startswith(("AreaTable", "MaxLik"))]
    assert len(maps) == 35
    for path in maps:
        image = read_image(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            whole = WCS(image.header)
        corner = [[0.0, image.shape[0]]]
        assert image.wcs.all_pix2world(corner, 0) == pytest.approx(whole.all_pix2world(corner, 0))
        side = np.sqrt(pixel_areas(image.wcs, image.shape)(slice(0, 1))[0, 0]) * 3600
        assert round(side, 2) in (2.5, 4.0, 4.35)


@pytest.mark.parametrize("suffix", [":SECOND", "[SECOND]", "[second]", ":1", "[1]", "[SECOND,1]"])
def test_an_extension_is_named_and_inherits_the_observation(tmp_path, suffix):
    image = read_image(f"{saved(tmp_path / 'a.fits', two_images())}{suffix}")
    assert np.array_equal(image.data, 2 * RAMP)
    assert (image.extension, image.header["INSTRUME"]) == (1, "EPN")


@given(st.text(" :[]'$*äß星.ab1", min_size=1, max_size=10), st.sampled_from(["", ":SECOND", "[1]"]))
def test_any_file_name_works(tmp_path_factory, stem, suffix):
    path = saved(tmp_path_factory.mktemp("names") / f"x{stem}", two_images())
    image = read_image(f"{path}{suffix}")
    assert image.path == path.resolve()
    assert np.array_equal(image.data, RAMP * (2 if suffix else 1))


@given(st.text(" :[]~\0\n/é1", max_size=300))
def test_any_other_text_is_refused_as_bad_input(text):
    with pytest.raises(SensmapError):
        read_image(f"nowhere{text}")


def test_gzip_is_known_by_its_content(tmp_path):
    packed = tmp_path / "map.ds"
    packed.write_bytes(gzip.compress(saved(tmp_path / "a.fits", hdu(RAMP)).read_bytes()))
    assert np.array_equal(read_image(packed).data, RAMP)


def test_a_third_axis_of_length_one_is_dropped():
    cube = hdu(RAMP[None], CTYPE3="ENERGY", CRVAL3=1.0, CDELT3=1.0, WCSAXES=3)
    for source in (cube, (cube.data, WCS(cube.header))):
        image = read_image(source)
        assert (image.shape, image.wcs.naxis) == ((40, 40), 2)


@pytest.mark.parametrize(
    "quirk",
    [
        {"CUNIT1": "DEG", "CUNIT2": "Degree"},
        {"RADECSYS": "fk5", "EQUINOX": "J2000"},
        {"EQUINOX": 0},
    ],
)
def test_loosely_written_keywords_give_the_same_sky(quirk):
    image = hdu(**quirk)
    del image.header["RADESYS"]
    found = read_image(image).wcs.pixel_to_world(3, 30)
    assert found.separation(sky_wcs().pixel_to_world(3, 30)).arcsec < 0.05


def test_a_cd_matrix_gives_the_same_sky():
    wcs = sky_wcs(roll=25)
    header = wcs.to_header()
    for (i, j), value in np.ndenumerate(wcs.pixel_scale_matrix):
        header[f"CD{i + 1}_{j + 1}"] = value
    del header["PC*"], header["CDELT*"]
    image = read_image((RAMP, header))
    assert np.allclose(image.wcs.all_pix2world(3, 30, 0), wcs.all_pix2world(3, 30, 0), 0, 1e-9)


@pytest.mark.parametrize("storage", ["int16", "int32", "dithered", "lossless"])
def test_rounded_storage_turns_no_gap_into_data(tmp_path, storage):
    data = RAMP * np.random.default_rng(1).uniform(0.9, 1.1, RAMP.shape).astype(np.float32)
    data[:, :8], data[:, -3:] = 1e-5, 0
    if storage.startswith("int"):
        stored = hdu(data.copy())
        stored.scale(storage, bscale=3.5e-6 if storage == "int16" else 7e-10, bzero=0.11)
    else:
        options = {"quantize_method": 1, "dither_seed": 1}
        if storage == "lossless":
            options = {"compression_type": "GZIP_2", "quantize_level": 0}
        stored = fits.CompImageHDU(data, sky_wcs().to_header(), **options)
    read = read_image(saved(tmp_path / "a.fits", stored)).data
    with fits.open(tmp_path / "a.fits") as hdus:
        assert np.array_equal(read_image(hdus[-1]).data, read)
    has_data = (read > 0) & (read != np.float32(1e-5))
    assert np.array_equal(has_data, data > 1e-3)
    assert read[has_data] == pytest.approx(data[has_data], rel=0.01)


def test_an_unwritten_compressed_hdu_is_an_image():
    assert np.array_equal(read_image(fits.CompImageHDU(RAMP, sky_wcs().to_header())).data, RAMP)


def test_masked_arrays_and_quantities():
    assert read_image((np.ma.masked_greater(RAMP, 0.1), sky_wcs())).data.max() <= 0.1
    image = read_image((RAMP * units.ks, sky_wcs()))
    assert (type(image.data), image.header["BUNIT"]) == (np.ndarray, "ks")


def test_a_map_with_no_wcs_borrows_one_only_if_its_shape_agrees():
    first = read_image(hdu())
    assert read_image(RAMP, like=first).wcs is first.wcs
    with pytest.raises(SensmapError, match="shape differs"):
        read_image(RAMP[1:], like=first)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kept", [0.02, 0.2, 0.5, 0.8])
@pytest.mark.parametrize("in_extension", [False, True])
def test_a_truncated_file_is_refused(tmp_path, packed, kept, in_extension):
    image = hdu(np.random.default_rng(0).random((60, 60)))
    if in_extension:
        image = fits.ImageHDU(image.data, image.header)
    content = saved(tmp_path / "whole.fits", image).read_bytes()
    content = gzip.compress(content) if packed else content
    (tmp_path / "cut.fits").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(SensmapError, match=r"cut\.fits: .*truncated"):
        read_image(tmp_path / "cut.fits")


@pytest.mark.parametrize("held_in_memory", [1000, 10**6])
def test_a_packed_file_with_a_changed_byte_is_refused(tmp_path, monkeypatch, held_in_memory):
    monkeypatch.setattr("sensmap.io.fitsfiles._MOST_UNZIPPED", held_in_memory)
    image = hdu(np.random.default_rng(0).random((60, 60)))
    content = bytearray(gzip.compress(saved(tmp_path / "a.fits", image).read_bytes()))
    (tmp_path / "a.FTZ").write_bytes(content)
    np.testing.assert_array_equal(read_image(tmp_path / "a.FTZ").data, image.data)
    content[len(content) // 2] ^= 1
    (tmp_path / "b.FTZ").write_bytes(content)
    with pytest.raises(SensmapError, match="damaged"):
        read_image(tmp_path / "b.FTZ")


def test_files_that_hold_no_image_are_refused(tmp_path):
    (tmp_path / "text.fits").write_text("hello\n" * 999)
    (tmp_path / "empty.fits").touch()
    saved(tmp_path / "table.fits", fits.BinTableHDU.from_columns([fits.Column("A", "E")]))
    saved(tmp_path / "two.fits", two_images())
    causes = {
        "absent.fits": "no such file",
        "text.fits": "not a FITS file",
        "empty.fits": "it is empty",
        "table.fits": "holds a table",
        "table.fits[1]": "holds a table",
        "table.fits[0]": "holds no data",
        "two.fits:THIRD": "no extension 'THIRD'; the file has PRIMARY, SECOND",
        "": "is a folder",
    }
    for name, cause in causes.items():
        with pytest.raises(SensmapError, match=cause):
            read_image(f"{tmp_path}/{name}")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (RAMP, "has no WCS"),
        ((RAMP, WCS(naxis=2)), "pixel size is unknown"),
        (hdu(np.ones((2, 40, 40))), "40 × 40 × 2"),
        ((RAMP[0], sky_wcs()), "two-dimensional"),
        ((RAMP.astype(complex), sky_wcs()), "real numbers"),
        (hdu(CDELT1=0.0), "WCS"),
        (hdu(CTYPE1="RA---XYZ"), "WCS is invalid"),
        (hdu(CRVAL1="left"), "WCS is invalid"),
        (hdu(CTYPE1="DETX", CTYPE2="DETY", CUNIT1="", CUNIT2="", TELESCOP="ROSAT"), "pixel size"),
        (hdu(RADESYS="GAPPT"), "celestial frame"),
        (3.5, "must be a path"),
    ],
)
def test_unfit_images_are_refused(source, cause):
    with pytest.raises(SensmapError, match=cause):
        read_image(source)


@pytest.mark.parametrize("packed", [False, True])
def test_the_size_limit_is_checked_from_the_header(tmp_path, packed):
    header = hdu().header
    header["NAXIS1"], header["NAXIS2"] = 2**14 + 1, 2**14
    content = header.tostring().encode()
    (tmp_path / "huge.fits").write_bytes(gzip.compress(content) if packed else content)
    with pytest.raises(SensmapError, match=r"limit of 2\^28"):
        read_image(tmp_path / "huge.fits")


def test_unix_compress(tmp_path):
    data = np.arange(12, dtype=">f4").reshape(3, 4)
    fits.writeto(tmp_path / "b.fits", data, sky_wcs(4).to_header())
    # Literal 9-bit codes, with a CLEAR often enough that their width never grows.
    plain = (tmp_path / "b.fits").read_bytes()
    codes = [c for start in range(0, len(plain), 247) for c in (*plain[start : start + 247], 256)]
    bits = sum(code << 9 * place for place, code in enumerate(codes[:-1]))
    packed = b"\x1f\x9d\x90" + bits.to_bytes((9 * len(codes) - 2) // 8, "little")
    (tmp_path / "b.fits.Z").write_bytes(packed)
    assert np.array_equal(read_image(tmp_path / "b.fits.Z").data, data)
    (tmp_path / "cut.fits.Z").write_bytes(packed[:2000])
    with pytest.raises(SensmapError, match="truncated"):
        read_image(tmp_path / "cut.fits.Z")
