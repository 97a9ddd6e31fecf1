"""The scripts that make the emulator, on a handful of scenes."""

import subprocess
import sys

import numpy as np

from scripts.calibration.fit_laws import TERMS, fit_laws, scene_rows, usable_rows
from scripts.calibration.simulate import measure
from sensmap.calibration.features import MOMENT_LAWS, TRUE_FLUX_LAWS, Features
from tests.calibration.twin import evaluate_law


def test_a_small_fit_explains_what_the_theory_misses():
    jobs = [(kind, index) for kind in ("single", "joint") for index in range(4)]
    rows = usable_rows([scene_rows(*job, measure(*job)) for job in jobs])
    fitted = fit_laws(rows, dict.fromkeys(TERMS, (9, 6)))
    assert tuple(fitted["laws"]) == MOMENT_LAWS + TRUE_FLUX_LAWS
    features = dict(zip(Features._fields, rows.features.T, strict=True))
    emulated = rows.theory * (1 + evaluate_law(fitted, "residual", features))
    assert np.median(np.abs(rows.theory / rows.mean - 1)) > 0.03
    assert np.median(np.abs(emulated / rows.mean - 1)) < 0.01


def test_the_fit_does_not_depend_on_its_last_outcome():
    script = (
        "import sys, scripts.calibration.fit_laws; exit('sensmap.calibration.laws' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
