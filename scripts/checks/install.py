"""Install sensmap outside the checkout, as users do, and run the main job.

    python -m scripts.checks.install               # the sdist, and the wheel that is built from it
    python -m scripts.checks.install --thorough    # also eight at once, read-only, and a git URL
    python -m scripts.checks.install --oldest      # the tests, on pyproject.toml's lower bounds

It needs `build`, and stops at the first check that fails.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from astropy.io import fits

CHECKOUT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
MAIN_JOB = (
    *("field/bkg.fits", "--exposure", "field/exp.fits", "--mask", "field/mask.fits"),
    *("--detml", "6", "--percentile", "10", "--completeness", "90"),
)
COMPILING = "Compiling for this machine"
COPIES = 8
# These would lead Python back to the checkout, or a cache to a folder that is not under test.
_INHERITED = ("PYTHONPATH", "NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
# Without its capabilities, root obeys file permissions as any user does.
_AS_PLAIN_USER = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()


def run(*command, cwd, **variables):
    """The finished process, which must have succeeded."""
    environment = {name: text for name, text in os.environ.items() if name not in _INHERITED}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done


def check(holds, claim):
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


class Installation:
    """A fresh environment in `folder`, which is also where its commands run."""

    def __init__(self, folder):
        self.folder, self.root = folder, folder / "venv"
        venv.create(self.root, with_pip=True, symlinks=True)

    def install(self, *arguments):
        run(self.root / "bin/python", "-m", "pip", "install", *arguments, cwd=self.folder)

    def make_maps(self, output, *options, launcher=(), **variables):
        """Run the main job, and return what it said on stderr."""
        command = (*launcher, self.root / "bin/make-sensmap", *MAIN_JOB, "-o", output, *options)
        return run(*command, cwd=self.folder, **variables).stderr

    def results(self, output):
        with fits.open(self.folder / output) as hdus:
            return {hdu.name: hdu.data.tobytes() for hdu in hdus[1:]}

    def matches_first(self, output):
        return self.results(output) == self.results("first.fits")

    def forget_compiled(self):
        for path in self.root.glob("lib/*/site-packages/sensmap/**/*.nb[ic]"):
            path.unlink()


def build(folder):
    """The wheel, built through the sdist from a copy that holds no earlier build's leavings."""
    leavings = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "real")
    copy = shutil.copytree(CHECKOUT, folder / "source", ignore=leavings)
    names = {path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file()}
    run(sys.executable, "-m", "build", "--outdir", "dist", "source", cwd=folder)
    (sdist,), (wheel,) = folder.glob("dist/*.tar.gz"), folder.glob("dist/*.whl")

    licences = {name for name in names if Path(name).name.startswith("LICENSE")}
    package = {name for name in names if name.startswith("sensmap/")} - licences
    with tarfile.open(sdist) as source, zipfile.ZipFile(wheel) as built:
        archives = {
            "sdist": {name.partition("/")[2] for name in source.getnames()},
            "wheel": {name.rpartition(".dist-info/licenses/")[2] for name in built.namelist()},
        }
    for kind, held in archives.items():
        missing = ", ".join(sorted((package | licences) - held))
        claim = f"the {kind} holds {len(package)} package files and {len(licences)} licences"
        check(not missing, claim + (f"; it lacks {missing}" if missing else ""))
    return wheel


def check_wheel(site, wheel):
    site.install(wheel)
    run(site.root / "bin/sensmap", "example", "field", cwd=site.folder)
    site.make_maps("first.fits", "--plot", "first.png")
    made = "FLUX_C90" in site.results("first.fits") and (site.folder / "first.png").is_file()
    check(made, "the wheel makes the example's maps and their picture")


def check_crowd(site):
    site.forget_compiled()
    outputs = [f"copy{number}.fits" for number in range(COPIES)]
    with ThreadPoolExecutor(COPIES) as pool:
        compiled = sum(COMPILING in said for said in pool.map(site.make_maps, outputs))
    check(compiled > 1, f"{compiled} of {COPIES} copies compiled into one cache at once")
    check(all(map(site.matches_first, outputs)), "their results are identical")
    check(not site.make_maps("later.fits"), "a later run loads that cache")
    check(site.matches_first("later.fits"), "its result is identical")


def check_read_only(site):
    site.forget_compiled()
    home, locked_home = site.folder / "home", site.folder / "locked"
    home.mkdir()
    locked_home.mkdir(mode=0o555)

    def make_maps(output, home):
        return site.make_maps(output, launcher=_AS_PLAIN_USER, HOME=str(home))

    run("chmod", "-R", "a-w", site.root, cwd=site.folder)
    try:
        make_maps("homeless.fits", locked_home)
        check(site.matches_first("homeless.fits"), "read-only, with no writable home, it works")
        make_maps("cold.fits", home)
        check(not make_maps("warm.fits", home), "read-only, it keeps its cache in the home")
        check(all(map(site.matches_first, ["cold.fits", "warm.fits"])), "its results are identical")
        written = [*site.root.rglob("*.nbi"), *locked_home.iterdir()]
        check(not written, "the permissions were in force")
    finally:
        run("chmod", "-R", "u+w", site.root, cwd=site.folder)


def check_git_url(site):
    run(site.root / "bin/python", "-m", "pip", "uninstall", "-y", "sensmap", cwd=site.folder)
    site.install(f"git+{CHECKOUT.as_uri()}")
    site.make_maps("git.fits")
    check(site.matches_first("git.fits"), "the last commit, from a git URL, gives the same result")


def check_oldest(site, wheel):
    """Run the tests with each dependency, optional ones too, at its lower bound."""
    extras = PROJECT["optional-dependencies"]
    wanted = [*PROJECT["dependencies"], *extras["cluster"], *extras["posterior"], *extras["test"]]
    pins = [each.partition(",<")[0].replace(">=", "==") for each in wanted if ">=" in each]
    print("Installing", *pins, flush=True)
    site.install(wheel, *pins)
    # Old libraries use what the newer ones beneath them have since deprecated.
    ignored = ("-W", "ignore::DeprecationWarning")
    tests = subprocess.run([site.root / "bin/python", "-m", "pytest", *ignored], cwd=CHECKOUT)
    check(tests.returncode == 0, "the tests pass on the lower bounds")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--thorough", action="store_true")
    choice.add_argument("--oldest", action="store_true")
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        wheel, site = build(Path(name)), Installation(Path(name))
        (check_oldest if args.oldest else check_wheel)(site, wheel)
        if args.thorough:
            check_crowd(site)
            check_read_only(site)
            check_git_url(site)


if __name__ == "__main__":
    main()
