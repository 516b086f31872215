"""The `kernel` decorator, and `Lanes`: sixteen float32 values that a kernel treats as one number.

Loops written on `Lanes` are vector code whatever the optimiser decides, and compile quickly. LLVM maps them to the
widest registers of the machine at hand. They support + - * / with each other and with numbers.
"""

import operator
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from aamkit.core.types import Array
from aamkit.kernels.cache import cached
from aamkit.kernels.compiler import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])
Lanes: TypeAlias = Any

WIDTH = 16
FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
INTS = ir.VectorType(ir.IntType(32), WIDTH)
# Lets a product and a sum fuse. Unlike full fast-math it leaves NaN its meaning.
_FUSE = ("contract",)


@cache
def _edition(module: str) -> int:
    """A checksum of a module of kernels and of all those that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    imported = [_edition(name) for name in re.findall(r"^from aamkit\.kernels\.(\w+)", source, re.MULTILINE)]
    return zlib.crc32(f"{source}{imported}".encode())


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk and free of the GIL. Division by zero gives infinity, as in NumPy."""
    options = {"no_cfunc_wrapper": True, "nogil": True, "error_model": "numpy", "fastmath": set(_FUSE)}
    # Numba would keep a cached kernel after a change to one that it calls from another file.
    function.__qualname__ += f"_{_edition(function.__module__.rpartition('.')[2]):x}"
    return cast(Function, cached(Kernel(function, options)))


def padded(count: int, multiple: int = WIDTH) -> int:
    """The least multiple that holds `count`."""
    return -(-count // multiple) * multiple


def pad(array: Array, multiple: int = WIDTH) -> Array:
    """A C-contiguous copy whose last axis is lengthened with zeros to a multiple."""
    out = np.zeros((*array.shape[:-1], padded(array.shape[-1], multiple)), array.dtype)
    out[..., : array.shape[-1]] = array
    return out


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = _LanesType()
extending.register_model(_LanesType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, FLOATS))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(definition))


def repeat(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(vector, value, ir.IntType(32)(0)), vector, INTS(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == LANES else repeat(builder, context.cast(builder, value, kind, types.float32))


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an operation whose arguments are each `Lanes` or a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_lanes(context, builder, *x) for x in zip(values, signature.args, strict=True)))

    return generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    return intrinsic(lambda typing, a, b: (LANES(a, b), _generator(emit)))


def _define_operator(instruction: str, *symbols: Any) -> None:
    generate = _generator(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))
    for symbol in symbols:
        extending.type_callable(symbol)(lambda context: lambda a, b: LANES if LANES in (a, b) else None)
        for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            extending.lower_builtin(symbol, *kinds)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


maximum = _lanewise(_larger)
"""The larger of two values in each lane; the second where the first is NaN."""
minimum = _lanewise(_smaller)
"""The smaller of two values in each lane; the second where the first is NaN."""
where_positive = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, FLOATS(None)), b, FLOATS(None))
)
"""The second value in lanes where the first is positive, and zero elsewhere."""


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A number in every lane."""
    return LANES(value), lambda context, builder, _, values: _as_lanes(context, builder, values[0], value)


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """The square root of each lane."""
    return LANES(LANES), lambda context, builder, _, values: call(builder, "llvm.sqrt.v16f32", FLOATS, *values)


@intrinsic
def absolute(typing: Any, value: Any) -> Any:
    """The magnitude of each lane."""
    return LANES(LANES), lambda context, builder, _, values: call(builder, "llvm.fabs.v16f32", FLOATS, *values)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        single = ir.FloatType()
        return call(builder, "llvm.vector.reduce.fadd.v16f32", single, single(-0.0), *values, fastmath=("reassoc",))

    return types.float32(LANES), generate


def address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """A pointer to WIDTH elements along an array's last axis, which bounds checking covers when it is on."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    if isinstance(kinds[1], types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
        index = [context.cast(builder, *part, types.intp) for part in parts]
    else:
        index = [context.cast(builder, values[1], kinds[1], types.intp)]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(WIDTH - 1))]
        cgutils.get_item_pointer(context, builder, kinds[0], array, last, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(kinds[0].dtype), WIDTH).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """WIDTH elements of a C-contiguous float32, int8 or uint8 array, from `index` (an integer or a tuple) on."""
    if array.layout != "C" or array.dtype not in (types.float32, types.int8, types.uint8):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        raw = builder.load(address(context, builder, signature.args, values), align=1)
        if array.dtype == types.float32:
            return raw
        return builder.sitofp((builder.sext if array.dtype.signed else builder.zext)(raw, INTS), FLOATS)

    return LANES(array, index), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write WIDTH elements of a C-contiguous array: float32, or uint8 from values in 0 to 255, rounded down."""
    if array.layout != "C" or array.dtype not in (types.float32, types.uint8):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        raw = values[2]
        if array.dtype == types.uint8:
            raw = builder.trunc(builder.fptosi(raw, INTS), ir.VectorType(ir.IntType(8), WIDTH))
        builder.store(raw, address(context, builder, signature.args, values), align=1)

    return types.none(array, index, LANES), generate


@intrinsic
def bilinear(typing: Any, pixels: Any, offset: Any, width: Any, height: Any, x: Any, y: Any) -> Any:
    """Interpolate the uint8 image that starts at `pixels[offset]`, at a point in each lane.

    Each pixel is followed by the one below it, so that one read gives a square of four. Two more bytes must follow the
    image. Points outside, and NaN, take the nearest edge's value.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(pixels)(context, builder, values[0])
        first, columns, rows = (context.cast(builder, values[i], signature.args[i], types.int32) for i in (1, 2, 3))
        if context.enable_boundscheck:
            end = builder.add(first, builder.add(builder.mul(columns, builder.add(rows, rows)), rows.type(1)))
            cgutils.do_boundscheck(context, builder, builder.sext(end, cgutils.intp_t), array.nitems)

        def split(position: Any, count: Any) -> Any:
            limit = repeat(builder, builder.sitofp(builder.sub(count, count.type(1)), ir.FloatType()))
            position = _smaller(builder, _larger(builder, position, FLOATS(None)), limit)
            whole = builder.fptosi(position, INTS)
            return whole, builder.fsub(position, builder.sitofp(whole, FLOATS))

        def blend(a: Any, b: Any, share: Any) -> Any:
            return builder.fadd(a, builder.fmul(builder.fsub(b, a), share, flags=_FUSE), flags=_FUSE)

        (column, right), (row, down) = split(values[4], columns), split(values[5], rows)
        index = builder.add(builder.mul(row, repeat(builder, columns)), column)
        words, every = ir.VectorType(array.data.type, WIDTH), ir.VectorType(ir.IntType(1), WIDTH)([1] * WIDTH)
        start = builder.bitcast(builder.gep(array.data, [first]), ir.IntType(16).as_pointer())
        pointers = builder.gep(start, [index], source_etype=ir.IntType(16))
        pointers.type = words
        word = call(builder, "llvm.masked.gather.v16i32.v16p0", INTS, pointers, first.type(1), every, INTS(None))
        parts = (builder.lshr(word, INTS([bits] * WIDTH)) for bits in (0, 8, 16, 24))
        a, b, c, d = (builder.sitofp(builder.and_(part, INTS([255] * WIDTH)), FLOATS) for part in parts)
        return blend(blend(a, b, down), blend(c, d, down), right)

    return LANES(pixels, offset, width, height, LANES, LANES), generate
