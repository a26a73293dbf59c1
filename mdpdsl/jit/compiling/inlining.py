"""Having Numba compile a function only as far as LLVM's assembly language.

Numba optimises each function and makes machine code of it, and does both again in every caller. A
kernel is optimised once, as a whole, so none of that is needed. This overrides private methods.
"""

from typing import Any

from llvmlite import binding, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_WORD = ir.IntType(64)
_ENVIRONMENT = "_ZN08NumbaEnv"  # How the name of each function's pointer to its globals begins.


class InliningCompiler(Compiler):  # type: ignore[misc]
    """Numba's usual pipeline, into an `_UnoptimisedLibrary`."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _UnoptimisedLibrary(codegen, function.__qualname__)
        return super().compile_extra(function)


class _UnoptimisedLibrary(JITCodeLibrary):  # type: ignore[misc]
    whole: Any  # The function's module, with all that it calls.

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        """Keep the code for callers to link with. Only the pointers that Numba sets go on."""
        self._finalized = True
        whole = self.whole = self._get_module_for_linking()
        self._finalized = False
        pointers = ir.Module()
        pointers.triple, pointers.data_layout = whole.triple, whole.data_layout
        for variable in whole.global_variables:
            if variable.name.startswith(_ENVIRONMENT):
                pointer = ir.GlobalVariable(pointers, _WORD, variable.name)
                pointer.linkage = "common"
                pointer.initializer = _WORD(0)
        self._final_module = binding.parse_assembly(str(pointers))
