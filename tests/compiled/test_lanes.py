import numba
import numpy as np
import pytest
from scipy.stats import norm

from sensmap import SensmapError
from sensmap.compiled.lanes import WIDTH, aligned, load, store
from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.theory.normal import normal_cdf


@numba.njit
def elementary(x, out):
    for start in range(0, x.shape[1], WIDTH):
        store(out, (0, start), np.log(load(x, (0, start))))
        store(out, (1, start), np.log1p(load(x, (1, start))))
        store(out, (2, start), np.exp(load(x, (2, start))))
        store(out, (3, start), normal_cdf(load(x, (3, start))))


def test_vector_functions_keep_float32_precision():
    positive = np.geomspace(1e-20, 1e20, 4096)
    x = np.array([positive, positive, np.linspace(-20, 20, 4096), np.linspace(-9, 9, 4096)], "f4")
    out = np.empty_like(x)
    elementary(x, out)
    exact = x.astype(float)
    np.testing.assert_allclose(out[0], np.log(exact[0]), rtol=5e-7)
    np.testing.assert_allclose(out[1], np.log1p(exact[1]), rtol=5e-7)
    np.testing.assert_allclose(out[2], np.exp(exact[2]), rtol=3e-6)
    np.testing.assert_allclose(out[3], norm.cdf(exact[3]), rtol=3e-5)


def test_threads_keep_the_order_and_refuse_none():
    assert list(run_in_threads(abs, range(0, -50, -1), 3)) == list(range(50))
    with pytest.raises(SensmapError, match="threads"):
        list(run_in_threads(abs, [1], 0))


@pytest.mark.parametrize("shape", [(1,), (16,), (3, 5, 32)])
def test_aligned_arrays_start_on_a_cache_line(shape):
    arrays = [aligned(*shape) for _ in range(20)]
    assert {(array.shape, array.ctypes.data % 64) for array in arrays} == {(shape, 0)}


def test_maps_use_no_more_threads_than_help(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert [mixed_thread_count(asked) for asked in (1, 5, 64)] == [1, 5, 8]
