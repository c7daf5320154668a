"""Numba's compiler, less the work that kernels do not need. This takes a third off a first fit.

Numba optimises each function three times and makes its machine code, and then does it all again in every
caller, which gets a copy. Here a kernel is optimised as a whole, once its inner functions are in it.
"""

import gc
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _OptimisedWhole(JITCodeLibrary):
    """Code that is optimised by LLVM's passes over a module, which include those over each function."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _OnlyLinked(_OptimisedWhole):
    """Code that is only ever copied into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    """Compiles a function that Python calls."""

    library_class = _OptimisedWhole

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # Numba's many small objects would have it search the whole heap again and again.
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class InnerCompiler(KernelCompiler):
    """Compiles a function that only kernels call, as far as LLVM's unoptimised form."""

    library_class = _OnlyLinked

    def compile_extra(self, func: Any) -> Any:
        self.state.flags.no_compile = True
        # Callers find the code by its entry point, which must be a built-in function that is no other's.
        # This one raises if Python calls it by mistake.
        result = super().compile_extra(func)._replace(entry_point={}.popitem)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
