"""Draw docs/figures/make-sensmap.png from the example field."""

from pathlib import Path

import sensmap
from sensmap.plotting.style import save_figure


def main():
    field = sensmap.synthetic_pointing()
    result = sensmap.sensitivity_map(
        field.background, exposure=field.exposure, mask=field.mask, percentiles=[10]
    )
    save_figure(result.plot(), Path(__file__).parents[2] / "docs/figures/make-sensmap.png", dpi=100)


if __name__ == "__main__":
    main()
