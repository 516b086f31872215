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


def _picked(builder: Any, a: Any, b: Any, indices: range) -> Any:
    return builder.shuffle_vector(a, b, _vector(32, len(indices))(list(indices)))


def _vnni(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    # LLVM before 22 takes the bytes only as words, and later ones still do.
    return call(builder, "llvm.x86.avx512.vpdpbusd.512", INTS, sums, builder.bitcast(a, INTS), builder.bitcast(b, INTS))


def _avx2(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    halves = []
    for some in range(32), range(32, 64):
        operands = (_picked(builder, each, each, some) for each in (a, b))
        pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", _vector(16, 16), *operands)
        halves.append(call(builder, "llvm.x86.avx2.pmadd.wd", _vector(32, 8), pairs, pairs.type([1] * 16)))
    return builder.add(sums, _picked(builder, halves[0], halves[1], range(WIDTH)))


def _plain(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    def halves(value: Any, bits: int) -> tuple[Any, Any]:
        """The signed lower and upper halves of each piece of so many bits."""
        pieces = builder.bitcast(value, _vector(bits, 32 * WIDTH // bits))
        shift = pieces.type([bits // 2] * pieces.type.count)
        return builder.ashr(builder.shl(pieces, shift), shift), builder.ashr(pieces, shift)

    pairs = builder.add(*map(builder.mul, halves(a, 16), halves(b, 16)))
    return builder.add(sums, builder.add(*halves(pairs, 32)))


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
        features = context.codegen().magic_tuple()[2].split(",")
        emit = _vnni if "+avx512vnni" in features else _avx2 if "+avx2" in features else _plain
        return emit(builder, values[0], a, b)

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
