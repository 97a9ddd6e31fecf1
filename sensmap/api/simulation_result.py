"""What `simulate` returns, and the file that it becomes."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits
from astropy.table import Table

from sensmap.api.map_result import SensitivityMap
from sensmap.coverage.coverage import Coverage
from sensmap.coverage.response import ResponseMatrix
from sensmap.io.atomic import PathLike, check_output
from sensmap.io.outputs import stamp, table_hdu, write_hdulist
from sensmap.io.summaries import labelled_lines
from sensmap.plotting.style import draw_and_save
from sensmap.skies.tables import completeness_table, curve_table, measured_response, purity_table
from sensmap.skies.trials import Outcomes, Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "SIMULATION"
_NOTABLE_BACKGROUND = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """What blind searches of whole skies found. It serves as a `coverage` for `lognlogs` and `xlf`.

    Amplitudes are in the map's most physical quantity.

    Attributes
    ----------
    promise
        The field's map, for the sky that was drawn.
    is_own_search
        False if a user's lists were scored.
    """

    promise: SensitivityMap
    plan: Plan
    outcomes: Outcomes
    is_own_search: bool
    inputs: tuple[Path, ...]

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def curves(self) -> Table:
        """For each `C` curve, the `PROMISED` and `MEASURED` completeness, with its `ERROR`."""
        maps, curves = self.promise.rate or self.promise.counts, self.promise.setup.curves
        return curve_table(self.outcomes, {c: maps[c.name] for c in curves if c.kind == "C"})

    @cached_property
    def completeness(self) -> Table:
        """By true amplitude: `COMPLETENESS`, beside `PROMISED` and `ISOLATED`.

        `FLUX_BIAS` is the geometric mean of fitted over true, and `EXTENDED` the share so classed.
        """
        sky = self.promise.coverage.sky
        assert sky is not None
        responses = {"PROMISED": self._promised, "ISOLATED": sky.find_isolated()}
        return self._with_units(completeness_table(self.by_amplitude, responses, self._area))

    @cached_property
    def clusters(self) -> Table | None:
        """`completeness` for the clusters, if there were any."""
        if not self.outcomes.is_cluster.any():
            return None
        return self._with_units(
            completeness_table(self.by_amplitude, {}, self._area, clusters=True)
        )

    @cached_property
    def purity(self) -> Table:
        """By fitted amplitude, the share of the entries that belong to a true source."""
        return self._with_units(purity_table(self.by_amplitude))

    @cached_property
    def coverage(self) -> Coverage:
        """The map's, with `AREA_TRUE` and the response as they were measured."""
        promised, response = self.promise.coverage, self.response
        quantity = str(promised.quantity)
        columns = {
            k: v for k, v in promised.columns[quantity].items() if not k.startswith("AREA_C")
        }
        rows = response.area.sum(axis=1)
        rising = (np.maximum.accumulate(rows) + np.minimum.accumulate(rows[::-1])[::-1]) / 2
        columns["AREA_TRUE"] = np.interp(columns["S"], response.true, rising)
        return replace(
            promised,
            name="the simulation",
            columns={quantity: columns},
            units={quantity: promised.unit},
            find_response=lambda: response,
            sky=None,
            is_simulated=True,
        )

    @cached_property
    def response(self) -> ResponseMatrix:
        """Area by true and fitted amplitude."""
        return measured_response(self.by_amplitude, self._promised, self._area)

    def summary(self) -> str:
        """What `sensmap simulate` prints."""
        found, skies = self.outcomes, len(self.outcomes.background)
        by = "searched by sensmap detect" if self.is_own_search else "scored from your lists"
        spurious = found.is_spurious.sum() / max(len(found.entries), 1)
        is_point = ~found.is_cluster & np.isfinite(found.fitted)
        extended = found.is_extended[is_point].sum() / max(is_point.sum(), 1)
        lines = [
            ("Skies", f"{skies}, seed {self.plan.seed}, {by} at DET_ML {self.plan.detml:g}"),
            ("Entries", f"{len(found.entries) / skies:.1f} a sky; {spurious:.1%} spurious"),
            ("Extended", f"{extended:.1%} of the detected point sources, pairs included"),
        ]
        if self.is_own_search:
            lines.append(("Background", f"{found.background.mean():.3f} of the given one"))
        if self.is_own_search and abs(found.background.mean() - 1) > _NOTABLE_BACKGROUND:
            cause = "the search took part of it for sources; map such a field with --counts"
            lines.append(("", cause))
        lines.append(("Completeness", "promised  measured"))
        for name, number, promised, measured, error in self.curves:
            result = (
                f"{measured:8.1%} +- {error:.1%}" if error > 0 else f"too few sources ({number})"
            )
            lines.append((f"  {name}", f"{promised:8.1%}  {result}"))
        return labelled_lines(lines)

    def to_hdulist(self) -> fits.HDUList:
        """The output file in memory."""
        quantity, hdus = self.coverage.quantity, self.promise.to_hdulist()
        hdus[0].header.update(stamp(KIND), CURVES="MEAN")
        hdus[0].header["SKIES"] = len(self.outcomes.background), "skies drawn"
        hdus[0].header["SEED"] = self.plan.seed
        hdus[0].header["SEARCH"] = "sensmap detect" if self.is_own_search else "the user's lists"
        tables = {"CURVES": self.curves, "COMPLETENESS": self.completeness, "PURITY": self.purity}
        tables |= {} if self.clusters is None else {"CLUSTERS": self.clusters}
        kept = [hdus[name] for name in ("PRIMARY", f"{quantity}_MEAN", "FLAGS")]
        measured = [table_hdu(table, name) for name, table in tables.items()]
        return fits.HDUList([*kept, *measured, *self.coverage.table_hdus()])

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write `to_hdulist` atomically. An input is never overwritten."""
        check_output(path, overwrite=overwrite, inputs=self.inputs)
        write_hdulist(self.to_hdulist(), path)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw completeness, flux bias and purity, and save them if `path` is given."""
        from sensmap.plotting.simulation import draw_simulation

        draw = partial(draw_simulation, self.to_hdulist())
        return draw_and_save(draw, path, overwrite=overwrite, inputs=self.inputs)

    @property
    def _area(self) -> float:
        return self.promise.area_deg2

    @property
    def _promised(self) -> ResponseMatrix:
        assert self.promise.response is not None
        return self.promise.response

    @cached_property
    def by_amplitude(self) -> Outcomes:
        """`outcomes`, which go by rate, in the quantity of the tables."""
        own, unit = self.outcomes, np.float32(self.promise.rate_per_flux or 1)
        return replace(
            own, true=own.true / unit, fitted=own.fitted / unit, entries=own.entries / unit
        )

    def _with_units(self, table: Table) -> Table:
        table["S_LO"].unit = table["S_HI"].unit = self.promise.coverage.unit
        return table
