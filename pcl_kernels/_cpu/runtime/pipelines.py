"""Numba's compiler, less the work that our kernels do not need, which is a third of a first call's time.

Numba optimises every function, and makes machine code of it, even if it is only ever inlined. Here a helper
stays as plain LLVM IR, and the kernel that takes it in is optimised once.
"""

import functools
import gc
import sys
import time
from typing import Any

import numba
from numba.core import codegen, compiler, typed_passes
from numba.core.compiler_machinery import LoweringPass, register_pass

# The passes for what kernels do not use: ``with``, inner functions, array expressions, literal loops,
# messages that are built at run time, and Numba's own inlining.
_UNUSED_PASSES = {
    "WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "NopythonRewrites", "LiteralUnroll",
    "FindLiterallyCalls", "LiteralPropagationSubPipelinePass", "RewriteSemanticConstants", "InlineInlinables",
    "RewriteDynamicRaises", "NoPythonSupportedFeatureValidation", "DumpParforDiagnostics",
}  # fmt: skip
NOTICE = "pcl_kernels is compiling for this CPU. That takes a few seconds a function, and is kept for later."
NOTICE_AFTER = 1.0  # seconds


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if numba.version_info.short < (0, 62):  # which has LLVM's older pass manager
            self._codegen._module_pass_manager().run(self._final_module)
            return
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=False, analysis_only=True)
class _OfferToCallers(LoweringPass):
    """Numba finds a function by its entry point, which it wants to be a builtin. Any unique one will do."""

    _name = "pcl_kernels_offer_to_callers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.cr = state.cr._replace(cfunc=[].copy)
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return False


class _RememberingContext:
    """Numba's typing context, which would resolve each ``a + b`` anew in every round of every inference."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._calls: dict[Any, Any] = {}
        self.resolve_getattr = functools.cache(context.resolve_getattr)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if self._calls.get(key) is None:
            self._calls[key] = self._context.resolve_function_type(function, arguments, keywords)
        return self._calls[key]


_remembering = functools.cache(_RememberingContext)


class _Wait:
    """The time that this process has spent compiling. Numba's lock lets one thread in at a time."""

    def __init__(self) -> None:
        self._depth, self._began, self._earlier, self._is_told = 0, 0.0, 0.0, False

    def __enter__(self) -> None:
        if not self._depth:  # collecting garbage over and over would take a twentieth of the time
            self._began, self._was_collecting = time.monotonic(), gc.isenabled()
            gc.disable()
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        waited = self._earlier + time.monotonic() - self._began
        if not self._depth:
            self._earlier = waited
            if self._was_collecting:
                gc.enable()
        if waited > NOTICE_AFTER and not self._is_told:
            self._is_told = True
            if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
                print(NOTICE, file=sys.stderr, flush=True)


_wait = _Wait()


class KernelCompiler(compiler.CompilerBase):
    library_type: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        with _wait:
            return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        state = self.state
        state.typingctx = _remembering(state.typingctx)
        state.library = self.library_type(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(KernelCompiler):
    library_type = _HelperLibrary

    def define_pipelines(self) -> Any:
        self.state.flags.no_compile = True
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(_OfferToCallers, typed_passes.NativeLowering)
        pipeline.finalize()
        return [pipeline]
