"""What pointings must have in common to be one survey."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sensmap.coverage.coverage import Energies, band_union, energy_words
from sensmap.errors import SensmapError
from sensmap.survey.pointings import Fault, Pointing


def agree(checked: Sequence[Pointing | Fault], *, skip_bad: bool) -> list[Pointing | Fault]:
    """Each pointing, to use or to skip; or one error that names all that is wrong."""
    pointings = [each for each in checked if isinstance(each, Pointing)]
    faults = [each for each in checked if isinstance(each, Fault)]
    # Which of two such pointings is the wrong one is the user's to say, so none is skipped.
    conflicts = [*_repeats(pointings), *_other_bands(pointings)]
    if any(pointing.rate_per_flux for pointing in pointings):
        cause = "has no ECF, where others have; give it in the manifest's column ecf"
        faults += [Fault(each.name, cause) for each in pointings if not each.rate_per_flux]
        pointings = [each for each in pointings if each.rate_per_flux]
    elif not conflicts:
        conflicts += _other_rates(pointings)

    if conflicts or not pointings or (faults and not skip_bad):
        can_skip = bool(pointings) and not skip_bad
        raise SensmapError("; ".join([*conflicts, *_fault_words(faults, len(checked), can_skip)]))
    if not any(pointing.area for pointing in pointings):
        raise SensmapError("the include and exclude regions leave no usable pixel")
    by_name = {fault.name: fault for fault in faults}
    return [by_name.get(each.name, each) for each in checked]


def common_rate_per_flux(pointings: Sequence[Pointing]) -> float | None:
    """ΣECF in ct cm² erg⁻¹ if all pointings share it. Otherwise their rates are not comparable."""
    values = [pointing.rate_per_amplitude for pointing in pointings]
    is_common = max(values) <= min(values) * (1 + 1e-6)
    units = {pointing.exposure_unit for pointing in pointings}
    return pointings[0].rate_per_flux if is_common and len(units) == 1 else None


def energies(pointing: Pointing) -> Energies | None:
    """The union of a pointing's bands in keV, which its flux refers to. None if one is unknown."""
    return band_union(image.band for image in pointing.images)


def _fault_words(faults: list[Fault], total: int, can_skip: bool) -> list[str]:
    if not faults:
        return []
    by_cause = defaultdict(list)
    for fault in faults:
        by_cause[fault.cause].append(fault.name)
    advice = " (--skip-bad leaves them out)" if can_skip else ""
    causes = "; ".join(f"[{', '.join(names)}] {cause}" for cause, names in by_cause.items())
    return [f"{len(faults)} of {total} pointings cannot be used{advice}: {causes}"]


def _repeats(pointings: Sequence[Pointing]) -> Iterator[str]:
    seen: dict[str, tuple[str, int]] = {}
    said = set()
    for pointing in pointings:
        for index, image in enumerate(pointing.images):
            own = pointing.name, index
            for first in (seen.setdefault(mark, own) for mark in image.identities):
                if first != own and (first[0], pointing.name) not in said:
                    said.add((first[0], pointing.name))
                    where = " and ".join(dict.fromkeys([first[0], pointing.name]))
                    yield f"{image.background} is listed twice, in pointing {where}"


def _other_bands(pointings: Sequence[Pointing]) -> Iterator[str]:
    known = {pointing.name: union for pointing in pointings if (union := energies(pointing))}
    if len(set(known.values())) > 1:
        usual = Counter(known.values()).most_common(1)[0][0]
        example = next(name for name, union in known.items() if union == usual)
        odd = [
            f"{name} in {energy_words(union)}" for name, union in known.items() if union != usual
        ]
        yield (
            f"pointings in different bands cannot be one survey: {example} is in "
            f"{energy_words(usual)}, but {', '.join(odd)}"
        )


def _other_rates(pointings: Sequence[Pointing]) -> Iterator[str]:
    """Without ECFs the survey adds up in rate, which must then mean the same everywhere."""

    def equipment(pointing: Pointing) -> list[str]:
        if pointing.exposure_unit != "s":
            return []  # The rate is a photon flux.
        return sorted(f"{image.camera} {image.filter} {image.band}" for image in pointing.images)

    odd = [each.name for each in pointings if equipment(each) != equipment(pointings[0])]
    if odd:
        yield (
            f"the cameras, filters or bands of {', '.join(odd)} differ from those of "
            f"{pointings[0].name}, so their rates cannot be compared; give their ECFs"
        )
