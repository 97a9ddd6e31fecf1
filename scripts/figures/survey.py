"""Draw docs/figures/survey.png from the tutorial's survey."""

from pathlib import Path
from tempfile import TemporaryDirectory

import sensmap
from sensmap.plotting.style import save_figure


def main():
    with TemporaryDirectory() as folder:
        sensmap.write_example(folder)
        manifest = Path(folder, "manifest.csv")
        survey = sensmap.survey_coverage(manifest, Path(folder, "out"), overlap="any", threads=1)
        save_figure(survey.plot(), Path(__file__).parents[2] / "docs/figures/survey.png", dpi=100)


if __name__ == "__main__":
    main()
