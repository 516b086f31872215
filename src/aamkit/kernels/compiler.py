"""Compiling kernels in about half the time that Numba's defaults take, to code that is as quick.

Numba optimises each function and makes machine code of it, and does both again in each one that calls it. Here a
kernel that another calls is only translated, once for each list of types, and the outermost one is optimised whole.
"""

import gc
from collections.abc import Callable
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """The code of a kernel that Python calls. Its functions are optimised together, and not first one by one."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Part(_Whole):
    """The code of one that another calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _allocator(zeroed: bool) -> Any:
    """`np.empty` or `np.zeros` as a few instructions. Numba's compile several functions for each type of array."""

    def allocate(typing: Any, shape: Any, dtype: Any = None) -> Any:
        count, given = len(shape) if isinstance(shape, types.BaseTuple) else 0, getattr(dtype, "dtype", types.float64)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            from numba.np.arrayobj import _empty_nd_impl

            kinds = signature.args[0] if count else signature.args[:1]
            sides = zip(cgutils.unpack_tuple(builder, values[0]) if count else values[:1], kinds, strict=True)
            array = _empty_nd_impl(
                context, builder, signature.return_type, [context.cast(builder, *side, types.intp) for side in sides]
            )
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.nitems, array.itemsize), 0)
            return array._getvalue()

        return types.Array(given, max(count, 1), "C")(shape, dtype or types.Omitted(None)), generate

    return extending.intrinsic(allocate)


_NUMPY = ModuleType("numpy")
vars(_NUMPY).update(vars(np), empty=_allocator(False), zeros=_allocator(True))


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        kind = _Part if self.state.flags.no_compile else _Whole
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        copy = FunctionType(function.__code__, function.__globals__ | {"np": _NUMPY})
        copy.__qualname__, collecting = function.__qualname__, gc.isenabled()
        gc.disable()  # It would search the compiler's many objects again and again.
        try:
            return super().compile_extra(copy)
        finally:
            if collecting:
                gc.enable()


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function that is compiled on first use, with options of `numba.njit`. It takes no keywords and no defaults."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, {}, {"nopython": True, **options}, pipeline_class=_Compiler)

    @cached_property
    def _numba_type_(self) -> Any:
        """What other kernels see of it."""

        @cache
        def part(arguments: tuple[Any, ...]) -> Any:
            flags = self.targetdescr.options.parse_as_flags(compiler.Flags(), self.targetoptions)
            flags.no_compile = flags.no_cpython_wrapper = True
            result = _Compiler(self.typingctx, self.targetctx, None, arguments, None, flags, {}).compile_extra(
                self.py_func
            )
            self.targetctx.insert_user_function(part, result.fndesc, [result.library])
            return result.signature

        class Call(AbstractTemplate):  # type: ignore[misc]
            key = staticmethod(part)

            def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
                return part(tuple(map(types.unliteral, arguments)))

        return types.Function(Call)
