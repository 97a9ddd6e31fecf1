"""Write eROSITA's built-in ECFs, for the eRASS1 catalogue's spectrum.

python -m scripts.missions.erosita_ecf
"""

from importlib.metadata import version
from pathlib import Path

from sensmap.missions.erosita import ecf


def main():
    lines = [
        f"# From ecfxa {version('ecfxa')}, for photon index and N_H {ecf.CATALOGUE_SPECTRUM}.",
        "# Written by scripts/missions/erosita_ecf.py.",
        "low_keV,high_keV,ecf,relative_flux",
    ]
    for band, (factor, flux) in ecf.computed_table(ecf.CATALOGUE_SPECTRUM).items():
        lines.append(f"{band.low:g},{band.high:g},{factor:.6g},{flux:.6g}")
    Path(ecf.__file__).with_suffix(".csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
