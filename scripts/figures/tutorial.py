"""Draw docs/figures/tutorial.png: the counts of the tutorial's survey."""

from pathlib import Path
from tempfile import TemporaryDirectory

import sensmap
from sensmap.plotting.style import save_figure


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        sensmap.write_example(folder)
        survey = sensmap.survey_coverage(folder / "survey", folder / "mapped")
        counts = sensmap.lognlogs(folder / "catalogue.fits", coverage=survey, flux_column="FLUX")
        save_figure(counts.plot(), Path(__file__).parents[2] / "docs/figures/tutorial.png", dpi=110)
        print(counts.summary())


if __name__ == "__main__":
    main()
