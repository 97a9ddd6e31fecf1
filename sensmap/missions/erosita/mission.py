"""eROSITA's seven telescope modules, and the conventions of eSASS."""

from dataclasses import replace

from astropy.io import fits

from sensmap.missions.base import Camera, LoadedPsf, Mission
from sensmap.missions.facts import Facts, Product, keyword, standard_facts

#: The modules merged, as eSASS usually gives them.
MERGED = "eROSITA"
#: Core radius in arcsec and slope: a third party's fit to the survey-averaged PSF.
SURVEY_KING = (8.64, 1.502)
_MODULES = [f"TM{number}" for number in range(1, 8)]


class Erosita(Mission):
    telescope = r"(SRG.?)?EROSITA"
    cameras = (
        Camera(MERGED, r"(srg)?erosita"),
        *(Camera(f"{MERGED} {module}", rf"(erosita)?{module.lower()}") for module in _MODULES),
    )
    band_likelihood_dof = 2

    def read_facts(self, header: fits.Header, product: Product | None) -> Facts:
        instrument = keyword(header, "INSTRUME").upper()
        listed = {keyword(header, f"INSTRUM{index}").upper() for index in range(1, 8)}
        modules = frozenset({instrument} if instrument in _MODULES else listed) & set(_MODULES)
        return replace(
            standard_facts(header),
            camera=f"{MERGED} {min(modules)}" if len(modules) == 1 else MERGED,
            modules=modules or None,
        )

    def psf(self, facts: Facts, energy_kev: float) -> LoadedPsf:
        from sensmap.psf.profiles import KingPsf

        note = "the eROSITA PSF is one survey-averaged King profile, unchecked against its CALDB"
        return LoadedPsf(KingPsf(*SURVEY_KING), "built in", notes=(note,))
