"""Dot products of bytes, four at a time in each of sixteen lanes.

They are exact, so every processor gives the same sums, whichever instructions it has for them.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types

from aamkit.kernels.simd import FLOATS, INTS, LANES, WIDTH, address, call, intrinsic, repeat

Sums: TypeAlias = Any

# The bytes of a word, and the most that one may hold, so that a pair of products fits in 16 bits.
WORD, MOST_BYTE = 4, 127


class _SumsType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Sums")


_sums = _SumsType()
extending.register_model(_SumsType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, INTS))


def _vector(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def _paired(builder: Any, a: Any, b: Any) -> Any:
    """The int32 sums of neighbouring products of two signed vectors."""
    count, products = a.type.count // 2, []
    for first in (0, 1):
        picks = _vector(32, count)(list(range(first, 2 * count, 2)))
        x, y = (builder.shuffle_vector(each, each, picks) for each in (a, b))
        widen = builder.zext if a.type.element.width == 8 else builder.sext
        products.append(builder.mul(widen(x, picks.type), builder.sext(y, picks.type)))
    return builder.add(*products)


@intrinsic
def no_sums(typing: Any) -> Any:
    """Sixteen int32 zeros."""
    return _sums(), lambda *_: INTS(None)


@intrinsic
def add_dots(typing: Any, sums: Any, words: Any, index: Any, weights: Any) -> Any:
    """Add to each sum the dot product of a word, from int32 `words[index]` on, with an int32 of signed bytes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a = builder.load(address(context, builder, signature.args[1:], values[1:]), align=1)
        a, b = (builder.bitcast(each, _vector(8, WORD * WIDTH)) for each in (a, repeat(builder, values[3])))
        if "+avx512vnni" in context.codegen().magic_tuple()[2]:
            return call(builder, "llvm.x86.avx512.vpdpbusd.512", INTS, values[0], a, b)
        # Clamping changes nothing, but is the pattern by which LLVM knows the x86 instruction.
        pairs = _paired(builder, a, b)
        for name, limit in ("smax", -(2**15)), ("smin", 2**15 - 1):
            pairs = call(builder, f"llvm.{name}.v32i32", pairs.type, pairs, pairs.type([limit] * 2 * WIDTH))
        pairs = builder.trunc(pairs, _vector(16, 2 * WIDTH))
        return builder.add(values[0], _paired(builder, pairs, pairs.type([1] * 2 * WIDTH)))

    return _sums(_sums, words, index, types.int32), generate


@intrinsic
def as_lanes(typing: Any, sums: Any) -> Any:
    """Sums as float32."""
    return LANES(_sums), lambda context, builder, _, values: builder.sitofp(values[0], FLOATS)


@intrinsic
def store_words(typing: Any, words: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Write WIDTH words to an int32 array. Their bytes are four values from 0 to MOST_BYTE, rounded down."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = INTS(None)
        for k, value in enumerate(values[2:]):
            word = builder.or_(word, builder.shl(builder.fptosi(value, INTS), INTS([8 * k] * WIDTH)))
        builder.store(word, address(context, builder, signature.args, values), align=1)

    return types.none(words, index, *[LANES] * WORD), generate
