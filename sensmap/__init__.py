"""X-ray sensitivity maps, sky coverage and source counts for PSF-fit catalogues."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `--help` imports no heavy library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
