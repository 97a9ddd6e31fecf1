"""Draw docs/figures/tutorial.png: the counts of the tutorial's survey."""

from pathlib import Path
from tempfile import TemporaryDirectory

import sensmap
from sensmap.plotting.style import save_figure
from sensmap.skies.example_catalogue import true_counts

COLUMNS = ("FIT_N_CUM_LO", "FIT_N_CUM", "FIT_N_CUM_HI", "N_CUM")


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        sensmap.write_example(folder)
        survey = sensmap.survey_coverage(folder / "survey", folder / "mapped")
        counts = sensmap.lognlogs(folder / "catalogue.fits", coverage=survey, flux_column="FLUX")
        save_figure(counts.plot(), Path(__file__).parents[2] / "docs/figures/tutorial.png", dpi=110)
        print(counts.summary())
        for row in counts.table[counts.table["S"] < 1.1e-14]:
            ratios = (f"{name} {row[name] / true_counts().above(row['S']):.2f}" for name in COLUMNS)
            print(f"Over the truth at {row['S']:.1e}:", *ratios)


if __name__ == "__main__":
    main()
