"""The selection function of extended sources."""

from sensmap.coverage.extent_grid import ExtentGrid
from sensmap.coverage.reading import CoverageSource, read_coverage
from sensmap.errors import SensmapError


def extent_grid(result: CoverageSource) -> ExtentGrid:
    """The detection probability and the area of β models, at any amplitude and core radius.

    Parameters
    ----------
    result
        A map or a survey that was made with several extents: its file, its folder, or what
        `sensitivity_map` or `survey_coverage` returned.

    Examples
    --------
    >>> from sensmap import sensitivity_map
    >>> grid = extent_grid(sensitivity_map("bkg.fits", exposure="exp.fits", extent=[15, 30]))
    >>> grid.area(2e-14, 25), grid.probability([1e-14, 3e-14], 25)
    """
    coverage = read_coverage(result)
    if coverage.extent_grid is None:
        raise SensmapError(f"{coverage.name}: has no grid; make it with two or more extents")
    return coverage.extent_grid
