import os
import shutil

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_array_equal

from sensmap import SensmapError, survey_coverage
from sensmap.survey import run as running
from tests.small_field import contents, room_for
from tests.survey.fields import QUICK, RADIUS, run, write_manifest, write_pair, write_pointing


def assert_same(first, second):
    assert_array_equal(first.coverage["FLUX"], second.coverage["FLUX"])
    assert_array_equal(first.response.area, second.response.area)
    assert [p.read_bytes() for p in first.mosaics] == [p.read_bytes() for p in second.mosaics]


@pytest.fixture
def solved(monkeypatch):
    """The names of the pointings that get solved."""
    names, solve = [], running.solve_pointing

    def spy(pointing, **options):
        names.append(pointing.name)
        solve(pointing, **options)

    monkeypatch.setattr(running, "solve_pointing", spy)
    return names


def interrupt(monkeypatch, folder, rows, step="write_record", **options):
    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, step, stop)
        run(folder, rows, **options)


def test_every_bad_input_is_named_and_skipped_only_on_request(tmp_path):
    good = write_pair(tmp_path)
    bad = [write_pointing(tmp_path, name, ra=10.0 * n) for n, name in enumerate("wxyz")]
    (tmp_path / "w_b.fits").unlink()
    (tmp_path / "w_e.fits").write_text("text")
    os.truncate(tmp_path / "x_e.fits", 4000)
    bad[2]["ecf"] = bad[3]["exposure"] = ""
    with pytest.raises(SensmapError, match="4 of 6 pointings") as error:
        run(tmp_path, good + bad)
    for words in (
        "w_b.fits: no such",
        "w_e.fits: not a FITS",
        "x_e.fits: trunc",
        "[y] has no ECF",
        "[z] an",
    ):
        assert words in str(error.value)
    assert not (tmp_path / "out").exists()

    survey = run(tmp_path, good + bad, skip_bad=True)
    assert_same(survey, run(tmp_path, good, "good"))
    assert list(fits.getdata(survey.folder / "coverage.fits", "SKIPPED")["POINTING"]) == [*"wxyz"]
    assert "4 skipped" in survey.summary()
    with pytest.raises(SensmapError, match="2 of 2 pointings"):
        run(tmp_path, bad[:2], "none", skip_bad=True)


@pytest.mark.parametrize("how", ["same row", "other name", "copy", "written again"])
def test_a_pointing_listed_twice_is_refused(tmp_path, how):
    row = write_pointing(tmp_path, "a", OBS_ID="0123456789")
    again = write_pointing(tmp_path, "b", OBS_ID="0123456789", DATE="2020-01-01")
    if how == "copy":
        for role in ("background", "exposure"):
            shutil.copy(tmp_path / row[role], tmp_path / again[role])
    again = {"same row": row, "other name": row | {"pointing": "b"}}.get(how, again)
    with pytest.raises(SensmapError, match="listed twice, in pointing a"):
        run(tmp_path, [row, again], skip_bad=True)


def test_one_observation_may_hold_several_pointings(tmp_path):
    rows = [write_pointing(tmp_path, str(n), dec=n * RADIUS, OBS_ID="0123456789") for n in (1, 2)]
    assert len(run(tmp_path, rows).pointings) == 2


def test_pointings_must_measure_the_same_thing(tmp_path):
    a, b = write_pair(tmp_path)
    with pytest.raises(SensmapError, match=r"a is in 2-4\.5 keV, but b in 0\.5-2 keV"):
        run(tmp_path, [a | {"band": 4}, b | {"band": "0.5:2"}], skip_bad=True)
    unlike = [a | {"instrument": "pn", "ecf": ""}, b | {"instrument": "MOS1", "ecf": ""}]
    with pytest.raises(SensmapError, match="rates cannot be compared"):
        run(tmp_path, unlike)
    halves = [a | {"band": 2}, write_pointing(tmp_path, "c") | {"pointing": "a", "band": 3}]
    assert run(tmp_path, [*halves, b | {"band": "0.5:2"}]).cards["ENERGIES"] == "0.5-2 keV"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"overlap": "all"}, "overlap must be"),
        ({"detml": -1}, "^detml must be"),
        ({"percentiles": ["x"]}, "^percentile takes numbers"),
        ({"calibration": "nothing"}, "^calibration nothing"),
        ({"psf": fits.PrimaryHDU(np.ones((5, 5)))}, "not an object in memory"),
        ({"psf": "king:1"}, r"\[a, b\] "),
        ({"select": "pn"}, "lists files"),
        ({"threads": 0}, "threads must be"),
        ({"plot": "picture.doc"}, "name of a picture"),
        ({"output": "a_b.fits/out"}, "is a file"),
    ],
)
def test_bad_settings_leave_nothing(tmp_path, options, cause):
    rows = write_pair(tmp_path)
    write_manifest(tmp_path, rows)
    before = contents(tmp_path)
    with pytest.raises(SensmapError, match=cause):
        run(tmp_path, rows, **options)
    assert contents(tmp_path) == before


def test_an_old_result_is_kept_until_a_new_one_is_whole(tmp_path, monkeypatch):
    rows = [write_pointing(tmp_path, "a"), write_pointing(tmp_path, "b", ra=10.0)]
    folder = run(tmp_path, rows).folder
    (folder / "mosaics/0001_notes.fits").write_text("mine")
    before = contents(folder)
    with pytest.raises(SensmapError, match="--overwrite"):
        run(tmp_path, rows)
    interrupt(monkeypatch, tmp_path, rows[:1], overwrite=True)
    assert before.items() <= contents(folder).items()
    run(tmp_path, rows[:1], overwrite=True)
    assert set(contents(folder)) == set(before) - {folder / "mosaics/0002_b.fits"}

    manifest = write_manifest(tmp_path, rows, "pointings.csv")
    with pytest.raises(SensmapError, match="also an input"):
        survey_coverage(manifest, tmp_path, overwrite=True, **QUICK)


def test_a_rerun_resumes_with_the_same_result(tmp_path, monkeypatch, solved):
    rows = [*write_pair(tmp_path), write_pointing(tmp_path, "c", dec=2 - RADIUS, pixel=2.0)]
    rows[2]["pointing"] = "0"
    expected = run(tmp_path, rows, "whole", overlap="any")
    interrupt(monkeypatch, tmp_path, rows, "combine_patch", overlap="any")
    assert not (tmp_path / "out/coverage.fits").exists()
    largest = max((tmp_path / "out/.sensmap-work").iterdir(), key=lambda path: path.stat().st_size)
    os.truncate(largest, 1000)
    solved.clear()
    assert_same(run(tmp_path, rows, overlap="any"), expected)
    assert solved == ["0"]
    assert not (tmp_path / "out/.sensmap-work").exists()


@pytest.mark.parametrize(("room", "left"), [(20_000, ["a", "b"]), (400_000, [])])
def test_a_rerun_resumes_after_a_full_disk(tmp_path, solved, room, left):
    rows = write_pair(tmp_path)
    expected = run(tmp_path, rows, "whole")
    with room_for(room), pytest.raises(SensmapError, match="could not be written"):
        run(tmp_path, rows)
    assert {path.name for path in (tmp_path / "out").glob("*")} <= {".sensmap-work"}
    solved.clear()
    assert_same(run(tmp_path, rows), expected)
    assert solved == left


def test_a_rerun_resumes_from_the_middle_of_publishing(tmp_path):
    rows = write_pair(tmp_path)
    folder = run(tmp_path, rows).folder
    (folder / "coverage.fits").unlink()
    with pytest.raises(SensmapError, match="--overwrite"):
        run(tmp_path, rows)
    (folder / ".sensmap-work").mkdir()
    (folder / ".sensmap-work/publishing").touch()
    assert (run(tmp_path, rows).folder / "coverage.fits").exists()


@pytest.mark.parametrize("change", ["file", "ecf", "detml", "overlap", "region", "fewer"])
def test_stale_work_is_never_served(tmp_path, monkeypatch, solved, change):
    rows, region = write_pair(tmp_path), tmp_path / "hole.reg"
    region.write_text('fk5; circle(150,2,20")')
    interrupt(monkeypatch, tmp_path, rows, exclude=region)
    options = {"detml": {"detml": 8}, "overlap": {"overlap": "any"}}.get(change, {})
    if change == "file":  # Of the same size and time.
        status = (tmp_path / "b_e.fits").stat()
        write_pointing(tmp_path, "b", dec=2 + RADIUS, seconds=2e4, vignetting=0)
        os.utime(tmp_path / "b_e.fits", ns=(status.st_atime_ns, status.st_mtime_ns))
    elif change == "ecf":
        rows[1]["ecf"] = 4.0
    elif change == "region":
        region.write_text('fk5; circle(150,2,40")')
    elif change == "fewer":
        rows.pop()
    solved.clear()
    resumed = run(tmp_path, rows, exclude=region, **options)
    again = {"file": "b", "ecf": "b", "detml": "ab", "region": "ab"}.get(change, "")
    assert solved == list(again)
    assert_same(resumed, run(tmp_path, rows, "fresh", exclude=region, **options))


def test_a_file_that_changes_during_the_run_stops_it(tmp_path, monkeypatch):
    rows = write_pair(tmp_path)
    monkeypatch.setattr(running, "load_kernels", lambda _: write_pointing(tmp_path, "b"))
    with pytest.raises(SensmapError, match=r"pointing b: .*b_b\.fits has changed"):
        run(tmp_path, rows)
