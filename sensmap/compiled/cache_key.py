"""What a compiled kernel depends on.

numba checks only the kernel's own file, and would serve stale code after a callee, a constant or a
table changed.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# Parsing the files would add a tenth to a map's time. Kernels see only unindented imports.
_IMPORT = re.compile(rb"\n(?:from|import) (sensmap[\w.]*)(?: import (\([^)]*\)|.*))?")
_TABLE = re.compile(rb'"(\w+\.json)"')


@cache
def source_digest(module: str, root: Path = _ROOT) -> str:
    """A digest of a module, of all that it imports from the package, and of the JSON they name."""
    reached: dict[str, bytes] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached[name], imports = _read(name, root)
            pending += imports
    return hashlib.sha256(b"".join(reached[name] for name in sorted(reached))).hexdigest()[:8]


@cache
def _read(module: str, root: Path) -> tuple[bytes, list[str]]:
    """The digest of one module and its tables, and the modules that it imports."""
    path = root / f"{module.replace('.', '/')}.py"
    if not path.is_file():  # A folder, or a kernel from outside the package.
        return b"", []
    source, imports = path.read_bytes(), []
    for home, names in _IMPORT.findall(b"\n" + source):
        imports.append(home.decode())
        if (root / imports[-1].replace(".", "/")).is_dir():
            imports += [f"{home.decode()}.{name}" for name in re.findall(r"\w+", names.decode())]
    tables = [path.with_name(name.decode()) for name in _TABLE.findall(source)]
    source += b"".join(table.read_bytes() for table in tables if table.is_file())
    return hashlib.sha256(source).digest(), imports
