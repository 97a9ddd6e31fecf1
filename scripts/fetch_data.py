"""Fetch the real public files that some tests read, and check each against its digest.

    python -m scripts.fetch_data

They are listed in data/sources.csv, and go to data/real/. A file that is already there is kept.
"""

import argparse
import csv
import gzip
import sys
from hashlib import sha256
from pathlib import Path

import pooch

from sensmap.io.atomic import atomic_write

DATA = Path(__file__).resolve().parents[1] / "data"
SERVER = "https://raw.githubusercontent.com"


def fetch(row, folder, server):
    """Bring one file into `folder`. Its digest is that of the public copy, before any packing."""
    url = "/".join([server, row["repository"], row["commit"], row["path"]])
    target = folder / row["file"]
    if row["gzipped_here"] == "no":
        pooch.retrieve(url, row["sha256"], target.name, target.parent)
    elif not target.exists() or unpacked_digest(target) != row["sha256"]:
        plain = Path(pooch.retrieve(url, row["sha256"], target.stem, target.parent))
        with atomic_write(target) as temporary:
            temporary.write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()


def unpacked_digest(path):
    return sha256(gzip.decompress(path.read_bytes())).hexdigest()


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sources", type=Path, default=DATA / "sources.csv")
    parser.add_argument("--folder", type=Path, default=DATA / "real")
    parser.add_argument("--server", default=SERVER, help="a mirror with the same paths")
    args = parser.parse_args(argv)
    rows = list(csv.DictReader(args.sources.read_text(encoding="utf-8").splitlines()))
    for row in rows:
        try:
            fetch(row, args.folder, args.server)
        except (OSError, ValueError) as error:
            sys.exit(f"{row['file']}: not fetched: {error}")
    print(f"{len(rows)} files are in {args.folder}")


if __name__ == "__main__":
    main()
