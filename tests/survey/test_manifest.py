import shutil

import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError, sensitivity_map, survey_coverage
from sensmap.api.detect import detect
from sensmap.survey.lookup import covering_fits
from sensmap.survey.manifest import list_pointings
from tests.headers import KING, hdu, sky_wcs
from tests.small_field import write_pipeline_folder
from tests.survey.fields import run, write_pointing

CLEAN = "pointing,background,exposure,mask,ecf\n007,d/b1,e1,,1.5\n8,b2,e2,m,2\n007,b3,e3,m,0.5\n"


def listed(folder, text):
    (folder / "m.csv").write_text(text, encoding="utf-8", newline="")
    return list_pointings(folder / "m.csv")


def test_rows_of_one_pointing_are_one_fit(tmp_path):
    first, second = listed(tmp_path, CLEAN)
    assert (first.name, second.name) == ("007", "8")
    assert first.options["background"] == [str(tmp_path / "d/b1"), str(tmp_path / "b3")]
    assert (first.options["mask"], first.options["ecf"]) == (
        [None, str(tmp_path / "m")],
        [1.5, 0.5],
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My survey;;;;\n;;;;\n" + CLEAN.replace(",", ";").replace(".", ",") + ";;;;\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",,", ",-,").replace(",", "   "),
        CLEAN.replace(",", " , ").replace("pointing", "Pointing").replace("ecf", "ECF (1e11)"),
        CLEAN.replace("pointing", "ObsID").replace("background", "bkg").replace("d/", "d\\"),
    ],
)
def test_a_manifest_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/b1").touch()
    assert listed(tmp_path, text) == listed(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pointing,background\na,b\n", "no column exposure"),
        ("background,exposure\nb,e\n", "no column pointing"),
        ("pointing,background,exposure\n", "lists no pointing"),
        (CLEAN + ",b4,e4,,1\n", "row 4 names no pointing"),
        (CLEAN + "7,b4,e4,,1\n", "'007' and '7' may be one pointing or two"),
        (CLEAN + "9,b4,e4,,thin\n", "'thin' is not a number"),
    ],
)
def test_an_unclear_manifest_is_refused(tmp_path, text, cause):
    with pytest.raises(SensmapError, match=cause):
        listed(tmp_path, text)


def test_pipeline_folders_by_folder_or_by_manifest(tmp_path):
    root = tmp_path / "data"
    (root / "notes").mkdir(parents=True)
    write_pipeline_folder(root / "first", cameras=("pn", "MOS1"), bands=(3, 4))
    expected = sensitivity_map(root / "first", select="pn:4").area_deg2
    table = Table({"pointing": ["first"], "background": [str(root / "first")]})
    for name, source in {"a": root, "b": table, "c": root / "first"}.items():
        survey = survey_coverage(source, tmp_path / name, select="pn:4", threads=1)
        assert (survey.area_deg2, survey.pointings["N_IMAGES"][0]) == (pytest.approx(expected), 1)

    (root / "0123456789").mkdir()
    shutil.copytree(root / "first", root / "second")
    with pytest.raises(SensmapError, match=r"twice, in pointing first and second.*\[0123456789\]"):
        survey_coverage(root, tmp_path / "d", threads=1)
    with pytest.raises(SensmapError, match="holds no pipeline folder"):
        list_pointings(root / "notes")


def test_cells_go_before_options_which_fill_the_empty_ones(tmp_path):
    rows = [write_pointing(tmp_path, name, seconds=1e4 * int(name)) for name in "12"]
    rows = [rows[0] | {"psf": "gaussian:20"}, rows[1] | {"pointing": "1"}]
    (fit,) = covering_fits(run(tmp_path, rows, psf="gaussian:9").folder, 150, 2)
    assert [image.psf.label for image in fit.field.images] == ["gaussian:20", "gaussian:9"]


@pytest.mark.parametrize(
    "name", ["ecf_1e11", "detml", "DET_ML", "Mask file 2", "instrumnet", "ecut"]
)
def test_a_column_that_looks_like_a_setting_is_refused(tmp_path, name):
    (tmp_path / "m.csv").write_text(f"pointing,background,exposure,{name}\na,b.fits,e.fits,2\n")
    with pytest.raises(SensmapError, match=f"column '{name}' looks like a setting"):
        list_pointings(tmp_path / "m.csv")


def test_notes_pass_and_units_count(tmp_path):
    header = "pointing,background,exposure,ecf (ct cm2/erg),target,RA,date,note_detml"
    rows = "arches,b.fits,e.fits,2e11,x,,,\n0123456789,c.fits,f.fits,3e11,y,1.5,2020,6\n"
    (tmp_path / "m.csv").write_text(f"{header}\n{rows}")
    found = {each.name: each.options["ecf"] for each in list_pointings(tmp_path / "m.csv")}
    assert found == {"arches": [pytest.approx(2)], "0123456789": [pytest.approx(3)]}


def test_counts_and_sources_are_columns(tmp_path):
    rows = ["a,b1,e1,c1,none", "a,b2,e2,c2,", "b,b3,e3,c3,s", "b,b4,e4,,s", "c,b,e,,s", "c,d,f,,t"]
    (tmp_path / "m.csv").write_text(
        "\n".join(["pointing,background,exposure,counts,sources", *rows])
    )
    whole, partial, torn = list_pointings(tmp_path / "m.csv")
    assert whole.options["counts"] == [str(tmp_path / "c1"), str(tmp_path / "c2")]
    assert whole.options["sources"] == "none"
    assert "only some" in partial.fault
    assert "different source lists" in torn.fault


def test_folders_of_detect_are_pointings(tmp_path):
    rng = np.random.default_rng(1)
    (tmp_path / "found").mkdir()
    for name, ra in (("east", 151.0), ("west", 150.0)):
        wcs = sky_wcs(60, centre=(ra, 2))
        counts, exposure = hdu(rng.poisson(0.5, (60, 60)), wcs), hdu(1e4, wcs, 60)
        detect(counts, exposure=exposure, psf=KING).write(tmp_path / "found" / name)
    result = survey_coverage(tmp_path / "found", tmp_path / "out", threads=1)
    assert list(result.pointings["POINTING"]) == ["east", "west"]
    assert result.area_deg2 == pytest.approx(2 * (60 / 900) ** 2, rel=1e-3)
