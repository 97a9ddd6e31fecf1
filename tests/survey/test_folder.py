import pytest

from sensmap import SensmapError
from sensmap.survey import run as running
from sensmap.survey.folder import FILES
from tests.survey.fields import run, write_pair


def test_a_second_survey_into_a_busy_folder_is_refused_and_harms_nothing(tmp_path, monkeypatch):
    rows, write_record, refusals = write_pair(tmp_path), running.write_record, []
    alone = run(tmp_path, rows, "alone")

    def meanwhile(*arguments):
        with pytest.raises(SensmapError, match="another survey") as refusal:
            run(tmp_path, rows[:1], overwrite=True)
        refusals.append(refusal)
        write_record(*arguments)

    monkeypatch.setattr(running, "write_record", meanwhile)
    survey = run(tmp_path, rows)
    assert len(refusals) == 1
    assert [p.read_bytes() for p in survey.mosaics] == [p.read_bytes() for p in alone.mosaics]
    assert {path.name for path in survey.folder.iterdir()} == {*FILES, "mosaics"}
