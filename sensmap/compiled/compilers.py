"""numba's compiler, less the work that our kernels do not need.

They count no references and use a small part of Python, so half of numba's passes would change
nothing. And numba would optimise each function that a kernel calls, and then do so again inside
every caller. Here a callee stays as intermediate code until its kernel is built.
"""

import gc
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompilerBase
from numba.core.compiler_machinery import PassManager

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Library(JITCodeLibrary):
    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        if isinstance(library, _CalleeLibrary):
            needed = self._linking_libraries + library._linking_libraries
            self._linking_libraries = list(dict.fromkeys(needed))


class _LeanLibrary(_Library):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module will do all of this."""
        module.data_layout = self._codegen._data_layout


class _KernelLibrary(_LeanLibrary):
    def _optimize_final_module(self) -> None:
        # No other kernel links to these copies, so LLVM may drop their unused arguments.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager(opt=2)
        passes.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """What the cache holds beside the machine code. Only Python calls a kernel, so the name of
        its entry will do; parsing all its intermediate code would be most of the time to load it.
        """
        names = (function.name for function in self.get_defined_functions())
        [entry] = (name for name in names if name.startswith("_ZN7cpython"))
        return llvm.parse_assembly(f'define void @"{entry}"() {{ ret void }}')


class _CalleeLibrary(_LeanLibrary):
    """It never reaches the execution engine, so it has no address and no environment there."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def finalize(self) -> None:
        self._finalized = True


class _InlinedLibrary(_CalleeLibrary):
    """With numba's own `forceinline`, each of its callees would be compiled a second time."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("alwaysinline")
        super().add_ir_module(module)


class _Compiler(CompilerBase):
    library: type[_Library]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = self.library(self.state.targetctx.codegen(), "sensmap")

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("sensmap")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class KernelCompiler(_Compiler):
    library: type[_Library] = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # Searching the compiler's many objects for cycles takes a tenth of its time.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class CountingCompiler(KernelCompiler):
    """With all of numba's passes. Without them, reference counts would leak, and be slow."""

    library, define_pipelines = _Library, Compiler.define_pipelines


class CalleeCompiler(_Compiler):
    library = _CalleeLibrary


class InlinedCompiler(_Compiler):
    library = _InlinedLibrary
