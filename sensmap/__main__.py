"""``python -m sensmap`` is the `sensmap` command."""

import sys

from sensmap.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
