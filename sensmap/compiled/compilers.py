"""numba's compiler, less the work that it would do twice.

It would optimise each function that a kernel calls and turn it into machine code, and then do so
again inside every caller. Here a callee stays as intermediate code until its kernel is built.
"""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module will do all of this."""
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_KernelLibrary):
    """It never reaches the execution engine, so it has no address and no environment there."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # Searching the compiler's many objects for cycles takes a tenth of its time.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class CalleeCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
