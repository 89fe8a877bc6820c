"""A Numba type for floats held in vector registers, and its arithmetic.

A `Tile` is rows × vectors registers; a plain vector is the 1 × 1 tile. `+ - * /` and the functions here work
element by element, and a scalar operand is broadcast. LLVM turns each into the host's own instructions.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from plainnet.engines.fused.memory import FEATURES, IS_X86, call, emit_prefetch

# Arm has 32 registers of 4 floats, which serve as 16 of 8.
LANES = 16 if "avx512f" in FEATURES else 4 if IS_X86 and "avx" not in FEATURES else 8
QUAD = 4  # embeddings move four floats at a time, so their width need not fill a vector

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class Tile(types.Type):
    def __init__(self, rows: int, vectors: int, lanes: int = LANES) -> None:
        self.rows, self.vectors, self.lanes = rows, vectors, lanes
        self.register = ir.VectorType(_FLOAT, lanes)
        self.registers = ir.ArrayType(self.register, rows * vectors)
        super().__init__(f"Tile({rows}x{vectors}x{lanes})")

    def pack(self, builder: Any, registers: list[Any]) -> Any:
        value = ir.Constant(self.registers, ir.Undefined)
        for index, register in enumerate(registers):
            value = builder.insert_value(value, register, index)
        value.packed = registers  # to spare `unpack` as many instructions again
        return value

    def unpack(self, builder: Any, value: Any) -> list[Any]:
        if hasattr(value, "packed"):
            return value.packed
        return [builder.extract_value(value, index) for index in range(len(self.registers))]

    def addresses(self, builder: Any, pointer: Any, stride: Any) -> list[Any]:
        """Where each register lies in a row-major matrix."""
        found, kind = [], self.register.as_pointer()
        for row in range(self.rows):  # in few instructions, since Numba emits each one in Python
            start = builder.gep(pointer, [builder.mul(stride, _INT64(row))]) if row else pointer
            first = builder.bitcast(start, kind)
            found += [first, *(builder.gep(first, [_INT64(vector)]) for vector in range(1, self.vectors))]
        return found

    def read(self, builder: Any, pointer: Any, stride: Any) -> list[Any]:
        return [
            builder.load(at, align=4, typ=self.register) for at in self.addresses(builder, pointer, stride)
        ]

    def write(self, builder: Any, pointer: Any, stride: Any, registers: list[Any]) -> None:
        for at, register in zip(self.addresses(builder, pointer, stride), registers, strict=True):
            builder.store(register, at, align=4)


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.registers)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, lanes), None))


def _math(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        return call(builder, f"llvm.{name}.v{operands[0].type.count}f32", operands[0].type, *operands)

    return emit


def _tile_among(kinds: Any) -> Tile | None:
    return next((kind for kind in kinds if isinstance(kind, Tile)), None)


def _elementwise(instruction: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies `instruction(builder, *registers)` across tiles and scalars."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile = signature.return_type
        operands = [
            tile.unpack(builder, value)
            if kind == tile
            else [broadcast(builder, context.cast(builder, value, kind, types.float32), tile.lanes)]
            * len(tile.registers)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return tile.pack(
            builder, [instruction(builder, *registers) for registers in zip(*operands, strict=True)]
        )

    return emit


for _operator, _instruction in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    type_callable(_operator)(lambda _: lambda left, right: _tile_among((left, right)))
    for _kinds in ((Tile, Tile), (Tile, types.Number), (types.Number, Tile)):
        lower_builtin(_operator, *_kinds)(_elementwise(_instruction))


def _function(instruction: Callable[..., Any], *kinds: Any) -> Any:
    tile = _tile_among(kinds)
    return None if tile is None else (tile(*kinds), _elementwise(instruction))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""
    return _function(_math("fmuladd"), a, b, c)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _function(_math("sqrt"), x)


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    return _function(_math("fabs"), x)


@intrinsic
def where_above(_: Any, x: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` where x > limit, and `otherwise` elsewhere, NaN included."""

    def select(builder: Any, x: Any, limit: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, limit), then, otherwise)

    return _function(select, x, limit, then, otherwise)


@intrinsic
def shift_into_exponent(_: Any, x: Any) -> Any:
    """The float whose exponent field is the low bits of x's mantissa."""

    def move(builder: Any, register: Any) -> Any:
        integers = ir.VectorType(_INT32, register.type.count)
        return builder.bitcast(builder.shl(builder.bitcast(register, integers), integers(23)), register.type)

    return _function(move, x)


def _emit_totals(builder: Any, registers: list[Any]) -> list[Any]:
    """The sum of each register's lanes, by adding its upper half to its lower until one lane is left."""

    def add_halves(first: Any, second: Any, length: int) -> Any:
        lanes = first.type.count * (1 if second is first else 2)
        lower = [lane for lane in range(lanes) if lane % length < length // 2]
        halves = (
            builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(part))(part))
            for part in (lower, [lane + length // 2 for lane in lower])
        )
        return builder.fadd(*halves)

    count, length = len(registers), registers[0].type.count
    while length > 1:  # two registers' halves fill one, so they are added together
        pairs = zip(registers[::2], registers[1::2] or registers, strict=True)
        registers, length = [add_halves(*pair, length) for pair in pairs], length // 2
    return [builder.extract_element(registers[0], _INT32(index)) for index in range(count)]


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _emit_totals(builder, vector.unpack(builder, arguments[0]))[0]

    return types.float32(vector), emit


@intrinsic
def store_totals(_: Any, pointer: Any, stride: Any, tile: Any, start: Any) -> Any:
    """For a tile one vector wide and two or four high: write each row's `total` + `start` down a column."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, stride, value, start = arguments
        for row, each in enumerate(_emit_totals(builder, tile.unpack(builder, value))):
            builder.store(builder.fadd(each, start), builder.gep(pointer, [builder.mul(stride, _INT64(row))]))

    return types.void(pointer, types.int64, tile, types.float32), emit


@intrinsic
def count_up_to(_: Any, pointer: Any, limit: Any) -> Any:
    """How many of eight floats are at most `limit`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        (values,) = Tile(1, 1, 8).read(builder, arguments[0], _INT64(0))
        bits = builder.bitcast(
            builder.fcmp_ordered("<=", values, broadcast(builder, arguments[1], 8)), ir.IntType(8)
        )
        return builder.ctpop(builder.zext(bits, _INT64))

    return types.int64(pointer, types.float32), emit


def zeros_of(tile: Tile) -> Any:
    """A function that returns a zero tile, whose type carries its shape into other functions."""
    return intrinsic(lambda _: (tile(), lambda *_: ir.Constant(tile.registers, None)))


def _loader(tile: Tile) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return tile.pack(builder, tile.read(builder, builder.gep(arguments[0], [arguments[1]]), _INT64(0)))

    return intrinsic(lambda _, pointer, offset: (tile(pointer, types.int64), emit))


VECTOR = Tile(1, 1)
Vector: TypeAlias = Annotated[Any, VECTOR]
zero, load = zeros_of(VECTOR), _loader(VECTOR)
WIDE = min(64, 8 * LANES)  # so many sums can stay in registers while scattered rows are added to them
zero_wide = zeros_of(Tile(1, WIDE // LANES))
zero_quad, load_quad = zeros_of(Tile(1, 1, QUAD)), _loader(Tile(1, 1, QUAD))


@intrinsic
def load_bytes(_: Any, pointer: Any, offset: Any) -> Any:
    """A vector of the values of unsigned bytes."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), LANES)
        at = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), kind.as_pointer())
        return VECTOR.pack(builder, [builder.uitofp(builder.load(at, align=1, typ=kind), VECTOR.register)])

    return VECTOR(pointer, types.int64), emit


@intrinsic
def store(_: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        at = builder.gep(arguments[0], [arguments[1]])
        vector.write(builder, at, _INT64(0), vector.unpack(builder, arguments[2]))

    return types.void(pointer, types.int64, vector), emit


@intrinsic
def load_tile(_: Any, like: Any, pointer: Any, stride: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return like.pack(builder, like.read(builder, arguments[1], arguments[2]))

    return like(like, pointer, types.int64), emit


@intrinsic
def store_tile(_: Any, pointer: Any, stride: Any, tile: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        tile.write(builder, arguments[0], arguments[1], tile.unpack(builder, arguments[2]))

    return types.void(pointer, types.int64, tile), emit


@intrinsic
def claim_tile(_: Any, like: Any, pointer: Any, stride: Any) -> Any:
    """Prefetch a tile for writing, which takes its lines out of the other cores' caches."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        for at in like.addresses(builder, arguments[1], arguments[2])[:: min(like.vectors, 16 // like.lanes)]:
            emit_prefetch(builder, at, to_write=True)

    return types.void(like, pointer, types.int64), emit


def outer_product_by(multiply_add: Callable[..., Any]) -> Any:
    """tile[i, j] + column[i · column_stride] · row[j]: the innermost step of a matrix product."""

    def emit(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile = signature.return_type
        sums = iter(tile.unpack(builder, arguments[0]))
        row_vectors = Tile(1, tile.vectors).read(builder, arguments[3], _INT64(0))
        results = []
        for index in range(tile.rows):
            at = builder.gep(arguments[1], [builder.mul(arguments[2], _INT64(index))])
            factor = broadcast(builder, builder.load(at, typ=_FLOAT), tile.lanes)
            results += [multiply_add(builder, factor, vector, next(sums)) for vector in row_vectors]
        return tile.pack(builder, results)

    return intrinsic(lambda _, tile, column, column_stride, row: (tile(tile, column, types.int64, row), emit))


add_outer_product = outer_product_by(_math("fmuladd"))


@intrinsic
def transpose_8x8(_: Any, to: Any, to_stride: Any, source: Any, source_stride: Any) -> Any:
    square = Tile(8, 1, 8)

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        def shuffle(first: Any, second: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, 8), lanes))

        rows = square.read(builder, arguments[2], arguments[3])
        # Swap the off-diagonal blocks of each 2×2, then of each 4×4, then of the whole.
        for size in (1, 2, 4):
            upper = [8 + lane - size if lane & size else lane for lane in range(8)]
            lower = [8 + lane if lane & size else lane + size for lane in range(8)]
            rows = [
                shuffle(rows[row - size], rows[row], lower)
                if row & size
                else shuffle(rows[row], rows[row + size], upper)
                for row in range(8)
            ]
        square.write(builder, arguments[0], arguments[1], rows)

    return types.void(to, types.int64, source, types.int64), emit
