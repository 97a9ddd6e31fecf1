"""Words for the band and the threshold that a result holds for."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import wrap
from typing import Any

from sensmap.coverage.coverage import energy_words
from sensmap.coverage.reading import recorded_band


def caption(keywords: Mapping[str, Any]) -> str:
    """Such as ``2–4.5 keV, DET_ML ≥ 6``, from a header or a table's meta. Empty if unknown."""
    return ", ".join(filter(None, [band_words(keywords), _threshold(keywords)]))


def panel_title(subject: str, keywords: Mapping[str, Any]) -> str:
    """The subject over the `caption`, in lines that fit a panel one column wide."""
    lines = [line for text in (subject, caption(keywords)) for line in wrap(text, 38)]
    return "\n".join(lines)


def shared_and_own(
    labels: Iterable[str], keywords: Sequence[Mapping[str, Any]], *more: Sequence[str]
) -> tuple[str, list[str]]:
    """A title with what holds for all overlaid results, and their labels with what does not."""
    facts = [list(map(band_words, keywords)), list(map(_threshold, keywords)), *more]
    shared = [words[0] for words in facts if len(set(words)) == 1]
    own = [words for words in facts if len(set(words)) > 1]
    notes = {
        label: ", ".join(filter(None, words)) for label, *words in zip(labels, *own, strict=True)
    }
    title = ", ".join(filter(None, shared))
    return title, [f"{label} ({note})" if note else label for label, note in notes.items()]


def band_words(keywords: Mapping[str, Any]) -> str:
    band = recorded_band(keywords)
    return energy_words(band).replace("-", "–") if band else ""


def _threshold(keywords: Mapping[str, Any]) -> str:
    is_point = "EXTENT" not in keywords and "EXT_ML" not in keywords
    if is_point and keywords.get("METHOD", "psf-fit") == "psf-fit":
        return f"DET_ML ≥ {keywords['DETML']:g}" if "DETML" in keywords else ""
    from sensmap.maps.methods.choice import threshold_title  # It brings numba.

    return threshold_title({"METHOD": "psf-fit", **keywords})
