"""Sixteen float32 numbers that a kernel handles as one.

Arithmetic, comparisons and a few numpy functions work on `Lanes` as they do on arrays, so one
formula serves both numpy and a kernel. LLVM maps the type onto whatever vector registers the
processor has. Loads and stores check no bounds: callers pad their arrays.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined

WIDTH = 16

#: For annotations: a vector inside a kernel, and a numpy array or a float outside one.
Lanes: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)
_FUSE = ("contract",)
# An intrinsic is called without its first parameter, which type checkers cannot know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


class _VectorType(types.Type):
    pass


LANES = _VectorType("Lanes")
_mask = _VectorType("LaneMask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS if numba_type == LANES else _BITS)


def padded(length: int) -> int:
    """The smallest multiple of the vector width that holds `length` items."""
    return -(-length // WIDTH) * WIDTH


def aligned(*shape: int) -> NDArray[np.float32]:
    """An empty array that starts on a cache line. A vector that straddles two is slow to load."""
    room = np.empty(math.prod(shape) + WIDTH, np.float32)
    start = -room.ctypes.data // room.itemsize % WIDTH
    return room[start : start - WIDTH].reshape(shape)


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if isinstance(numba_type, _VectorType):
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * WIDTH))


def _call(builder: Any, name: str, result: Any, *values: Any, flags: tuple = ()) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, fastmath=flags)


def _define(function: Any, arity: int, result: Any, build: Callable[..., Any]) -> None:
    """Teach numba `function` for vectors, and for vectors mixed with numbers."""

    class Typer(AbstractTemplate):
        key = function
        # So it is tried before all those for numbers.
        metadata = {"target": "cpu"}  # noqa: RUF012

        def generic(self, arguments: tuple, _: Any) -> Any:
            if any(isinstance(argument, _VectorType) for argument in arguments) and all(
                isinstance(argument, (_VectorType, types.Number)) for argument in arguments
            ):
                return result(*arguments)
            return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

    infer_global(function, types.Function(Typer))
    kinds = [_VectorType, types.Number]
    for choice in np.ndindex((2,) * arity):
        if 0 in choice:
            lower_builtin(function, *(kinds[index] for index in choice))(lower)


for _operators, _instruction in [
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
]:
    for _operator in _operators:
        _define(
            _operator, 2, LANES, lambda ll, a, b, i=_instruction: getattr(ll, i)(a, b, "", _FUSE)
        )
_define(operator.lt, 2, _mask, lambda ll, a, b: ll.fcmp_ordered("<", a, b))
_define(operator.gt, 2, _mask, lambda ll, a, b: ll.fcmp_ordered(">", a, b))
_define(operator.and_, 2, _mask, lambda ll, a, b: ll.and_(a, b))
_define(operator.or_, 2, _mask, lambda ll, a, b: ll.or_(a, b))
_define(operator.neg, 1, LANES, lambda ll, a: ll.fneg(a))
_define(abs, 1, LANES, lambda ll, a: _call(ll, f"llvm.fabs.v{WIDTH}f32", _FLOATS, a))
_define(np.sqrt, 1, LANES, lambda ll, a: _call(ll, f"llvm.sqrt.v{WIDTH}f32", _FLOATS, a))
_define(np.where, 3, LANES, lambda ll, condition, a, b: ll.select(condition, a, b))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


# As in numpy, these return the second argument where the first is NaN.
_define(np.fmax, 2, LANES, _larger)
_define(np.fmin, 2, LANES, _smaller)


@inlined
def clip(value: Lanes, low: float, high: float) -> Lanes:
    """Hold a value within bounds. NaN becomes `low`."""
    return np.fmin(np.fmax(value, low), high)


def constant(value: float) -> Any:
    return _FLOATS([value] * WIDTH)


def _integers(value: int) -> Any:
    return _INTEGERS([value] * WIDTH)


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, "", _FUSE), c, "", _FUSE)


def held(builder: Any, value: Any, low: float, high: float) -> Any:
    """`clip`, for code that builds instructions."""
    return _smaller(builder, _larger(builder, value, constant(low)), constant(high))


def _polynomial(builder: Any, x: Any, function: Callable, domain: list[float], degree: int) -> Any:
    """The Chebyshev interpolant of `function`, in Estrin's form, whose steps can overlap."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain)
    powers = series.convert(kind=np.polynomial.Polynomial)
    terms = [constant(coefficient) for coefficient in np.asarray(powers.coef, float)]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [multiply_add(builder, high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


MANTISSA_BITS = 23
BITS_OF_ONE = 0x3F800000
_BITS_OF_ROOT_HALF = 0x3F3504F3


def _logarithm(builder: Any, x: Any, offset: int) -> Any:
    """ln(offset + x) = k ln 2 + ln(1 + f), with 1 + f between √½ and √2. Good to 2e-7."""
    whole = builder.fadd(x, constant(offset)) if offset else x
    shifted = builder.sub(builder.bitcast(whole, _INTEGERS), _integers(_BITS_OF_ROOT_HALF))
    k = builder.ashr(shifted, _integers(MANTISSA_BITS))
    exponent_bits = builder.shl(k, _integers(MANTISSA_BITS))
    scale = builder.bitcast(builder.sub(_integers(BITS_OF_ONE), exponent_bits), _FLOATS)
    # Forming f from x itself keeps every digit of a small x.
    f = multiply_add(
        builder, x, scale, builder.fsub(scale, constant(1)) if offset else constant(-1)
    )
    tail = _polynomial(
        builder, f, lambda f: (np.log1p(f) - f) / f**2, [0.5**0.5 - 1, 2**0.5 - 1], 7
    )
    near_one = multiply_add(builder, builder.fmul(f, f), tail, f)
    return multiply_add(builder, builder.sitofp(k, _FLOATS), constant(np.log(2)), near_one)


def _exponential(builder: Any, x: Any) -> Any:
    """eˣ = 2ᵏ 2ᶠ, with |f| ≤ ½. It saturates at the ends of the float32 range."""
    octaves = builder.fmul(x, constant(1 / np.log(2)))
    octaves = held(builder, octaves, -125, 126)
    k = _call(builder, f"llvm.rint.v{WIDTH}f32", _FLOATS, octaves)
    near_one = _polynomial(builder, builder.fsub(octaves, k), np.exp2, [-0.5, 0.5], 6)
    exponent_bits = builder.shl(builder.fptosi(k, _INTEGERS), _integers(MANTISSA_BITS))
    return builder.bitcast(
        builder.add(builder.bitcast(near_one, _INTEGERS), exponent_bits), _FLOATS
    )


_define(np.log, 1, LANES, lambda ll, x: _logarithm(ll, x, 0))
_define(np.log1p, 1, LANES, lambda ll, x: _logarithm(ll, x, 1))
_define(np.exp, 1, LANES, _exponential)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """The same number in every lane."""
    return LANES(number), lambda context, ll, _, args: _as_vector(context, ll, args[0], number)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, … 15."""
    return LANES(), lambda *_: _FLOATS([float(lane) for lane in range(WIDTH)])


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{WIDTH}f32", ir.FloatType()(-0.0)
        return _call(builder, name, ir.FloatType(), zero, args[0], flags=("reassoc",))

    return types.float32(lanes), lower


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    """Whether a comparison holds in some lane."""
    name = f"llvm.vector.reduce.or.v{WIDTH}i1"
    return types.boolean(mask), lambda _, ll, __, args: _call(ll, name, ir.IntType(1), args[0])


def _address(context: Any, builder: Any, signature: Any, args: Any, step: int = 0) -> Any:
    """Where `array[index]` starts, plus `step` vectors. Missing trailing indices are zero."""
    array_type, index_type = signature.args[:2]
    if array_type.dtype != types.float32 or array_type.layout != "C":
        raise TypeError("lanes live in contiguous float32 arrays")
    if isinstance(index_type, types.Integer):
        pairs = [(args[1], index_type)]
    else:
        pairs = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    indices += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(indices))
    array = context.make_array(array_type)(context, builder, args[0])
    item = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.gep(builder.bitcast(item, _FLOATS.as_pointer()), [ir.IntType(32)(step)])


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The sixteen numbers that start at `array[index]`."""
    return LANES(array, index), lambda *site: site[1].load(_address(*site), align=4)


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a tuple of them one after another, at `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = [args[2]] if value == LANES else cgutils.unpack_tuple(builder, args[2])
        for step, vector in enumerate(vectors):
            builder.store(vector, _address(context, builder, signature, args, step), align=4)

    return types.none(array, index, value), lower


def _record_type(record_class: Any) -> Any:
    python_class = record_class.instance_class
    return types.NamedUniTuple(LANES, len(python_class._fields), python_class)


@intrinsic
def zero_record(typing: Any, record_class: Any) -> Any:
    """A named tuple of vectors, all zero."""
    record = _record_type(record_class)
    return record(record_class), lambda context, *_: context.get_constant_null(record)


@intrinsic
def load_record(typing: Any, array: Any, index: Any, record_class: Any) -> Any:
    """The named tuple of vectors that `store` wrote at `array[index]`."""
    record = _record_type(record_class)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = [
            _address(context, builder, signature, args, step) for step in range(len(record))
        ]
        return context.make_tuple(builder, record, [builder.load(a, align=4) for a in addresses])

    return record(array, index, record_class), lower


@intrinsic
def gather_record(typing: Any, array: Any, index: Any, record_class: Any) -> Any:
    """The named tuple of vectors at `array[index]` and at the same place in the next planes."""
    record = _record_type(record_class)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        plane = builder.extract_value(args[1], 0)
        indices = (
            builder.insert_value(args[1], builder.add(plane, plane.type(step)), 0)
            for step in range(len(record))
        )
        addresses = [_address(context, builder, signature, (args[0], own)) for own in indices]
        return context.make_tuple(builder, record, [builder.load(a, align=4) for a in addresses])

    return record(array, index, record_class), lower
