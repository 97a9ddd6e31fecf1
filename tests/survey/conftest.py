import pytest

from sensmap.api import survey


@pytest.fixture(autouse=True)
def no_picture(request, monkeypatch):
    """Drawing takes longer than a small survey, so only tests that ask for `picture` do it."""
    if "picture" not in request.fixturenames:
        monkeypatch.setattr(survey.SurveyCoverage, "plot", lambda self: None)
        monkeypatch.setattr(survey, "save_figure", lambda _, path: path.touch())


@pytest.fixture
def picture():
    pass
