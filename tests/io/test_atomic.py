import os

import pytest

from sensmap import SensmapError
from sensmap.io.atomic import atomic_write, check_output
from tests.small_field import contents, room_for


def test_an_existing_output_is_kept_unless_told(tmp_path):
    path = tmp_path / "out.fits"
    path.write_text("old")
    with pytest.raises(SensmapError, match="--overwrite"):
        check_output(path, overwrite=False)
    assert check_output(path, overwrite=True) == path


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_protected_under_any_name(tmp_path, link):
    source = tmp_path / "in.fits"
    source.write_text("data")
    link(source, tmp_path / "alias.fits")
    with pytest.raises(SensmapError, match="also an input"):
        check_output(tmp_path / "alias.fits", overwrite=True, inputs=["absent", source])


def test_only_a_plain_file_in_an_existing_folder_can_be_written(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    causes = {".": "is a folder", "pipe": "not a plain file", "no/out.fits": "does not exist"}
    for name, cause in causes.items():
        with pytest.raises(SensmapError, match=cause):
            check_output(tmp_path / name, overwrite=True)


def test_a_write_goes_through_a_link_with_the_usual_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    mode = target.stat().st_mode
    link.symlink_to(target)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
        assert target.read_text() == "old"
    assert link.is_symlink() and target.read_text() == "new"
    assert target.stat().st_mode == mode
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_an_interrupt_or_a_full_disk_changes_nothing(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    with (
        pytest.raises(SensmapError, match="out: could not be written"),
        room_for(100),
        atomic_write(path) as temporary,
    ):
        temporary.write_bytes(bytes(1000))
    assert contents(tmp_path) == before


def test_a_full_disk_is_named_under_the_error_that_it_causes(tmp_path):
    with (
        pytest.raises(SensmapError, match="out: could not be written: File too large"),
        room_for(100),
        atomic_write(tmp_path / "out") as temporary,
    ):
        try:
            temporary.write_bytes(bytes(1000))
        finally:
            raise AttributeError("as from matplotlib, when it closes a PDF")
    assert not contents(tmp_path)


def test_a_fault_of_the_writer_is_not_blamed_on_the_disk(tmp_path):
    with pytest.raises(ZeroDivisionError), atomic_write(tmp_path / "out"):
        raise ZeroDivisionError
    assert not contents(tmp_path)


def test_of_two_runs_with_one_new_output_the_later_is_refused(tmp_path):
    path = tmp_path / "out.fits"
    for _ in range(2):
        check_output(path, overwrite=False)
    with pytest.raises(SensmapError, match="another run"), atomic_write(path) as later:
        later.write_text("later")
        with atomic_write(path) as first:
            first.write_text("first")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.fits", "first")]
    check_output(path, overwrite=True)
    with atomic_write(path) as temporary:
        temporary.write_text("wanted")
    assert path.read_text() == "wanted"


def test_an_input_that_names_its_extension_is_protected(tmp_path):
    path = tmp_path / "list.fits"
    path.write_text("old")
    with pytest.raises(SensmapError, match="also an input"):
        check_output(path, overwrite=True, inputs=[f"{path}[SRCLIST]"])
