"""A numba type for a SIMD vector of 16 float32 values, with arithmetic, memory access, `exp` and `log`.

Auto-vectorization neither keeps a block of accumulators in registers nor vectorizes `exp`.
LLVM maps this type to the vector registers of the target CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hmmhtr.common.jit import inlined

LANE_COUNT = 16

FloatVector = Any  # exists only in compiled code

_LLVM_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_INT_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_LN_2 = 0.6931471805599453
_MANTISSA_SCALE = float(1 << 23)


class _FloatVectorType(types.Type):
    pass


_vector_type = _FloatVectorType("FloatVector")


@register_model(_FloatVectorType)
class _FloatVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_FLOAT_VECTOR)


def _cast_to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Return `value` if it is a vector, and otherwise emit code that broadcasts it."""
    if numba_type == _vector_type:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    vector = builder.insert_element(_LLVM_FLOAT_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, _LLVM_INT_VECTOR(None))


def _register_binary_operation(operation: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Register `operation` for two vectors, and for a vector and a scalar. `emit` generates its instructions."""

    def lower_operation(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_cast_to_vector(context, builder, *operand) for operand in operands))

    type_callable(operation)(lambda _: lambda left, right: _vector_type if _vector_type in (left, right) else None)
    lower_builtin(operation, _FloatVectorType, _FloatVectorType)(lower_operation)
    lower_builtin(operation, _FloatVectorType, types.Number)(lower_operation)
    lower_builtin(operation, types.Number, _FloatVectorType)(lower_operation)


def maximum(left: FloatVector, right: FloatVector) -> FloatVector:
    """Return the elementwise maximum of `left` and `right`."""
    raise TypeError("maximum() can be called only from compiled code")


_register_binary_operation(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_register_binary_operation(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_register_binary_operation(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_register_binary_operation(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _get_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, *, width: int, check_bounds: bool = True
) -> Any:
    """Emit a pointer into the flattened array `arguments[0]`, at index `arguments[1]` in units of `width` floats."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if check_bounds and context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, builder.udiv(array.nitems, index.type(width)))
    element_type = _LLVM_FLOAT_VECTOR if width == LANE_COUNT else ir.FloatType()
    return builder.gep(builder.bitcast(array.data, element_type.as_pointer()), [index], source_etype=element_type)


@intrinsic
def load_vector(_: Any, array: Any, row: Any) -> Any:
    """Return `row` of `array`, a contiguous float32 array of shape (rows, LANE_COUNT)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, signature, arguments, width=LANE_COUNT)
        return builder.load(pointer, align=4, typ=_LLVM_FLOAT_VECTOR)

    return _vector_type(array, row), generate_code


@intrinsic
def store_vector(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write `vector` to `row` of `array`, a contiguous float32 array of shape (rows, LANE_COUNT)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments, width=LANE_COUNT), align=4)

    return types.void(array, row, vector), generate_code


@intrinsic
def load_scalar(_: Any, array: Any, index: Any) -> Any:
    """Return the element at flat `index` of `array`, a contiguous float32 array."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments, width=1), typ=ir.FloatType())

    return types.float32(array, index), generate_code


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch the element at flat `index` of `array` into the CPU cache. `index` may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments, width=1, check_bounds=False)
        flag_type = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, flag_type, flag_type, flag_type])
        read_access, max_locality, data_cache = flag_type(0), flag_type(3), flag_type(1)
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, read_access, max_locality, data_cache])

    return types.void(array, index), generate_code


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _cast_to_vector(context, builder, arguments[0], scalar)

    return _vector_type(scalar), generate_code


@intrinsic
def _floor(_: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_LLVM_FLOAT_VECTOR, [_LLVM_FLOAT_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.floor.v{LANE_COUNT}f32")
        return builder.call(function, arguments)

    return _vector_type(vector), generate_code


@intrinsic
def _convert_from_bits(_: Any, vector: Any) -> Any:
    """Return the floats whose bit patterns are the integer values of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fptosi(arguments[0], _LLVM_INT_VECTOR), _LLVM_FLOAT_VECTOR)

    return _vector_type(vector), generate_code


@intrinsic
def _convert_to_bits(_: Any, vector: Any) -> Any:
    """Return the bit patterns of `vector`, interpreted as integers and converted to floats."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], _LLVM_INT_VECTOR), _LLVM_FLOAT_VECTOR)

    return _vector_type(vector), generate_code


@inlined
def exp(x: FloatVector) -> FloatVector:
    """Return exp(x) for x <= 0, with a relative error of about 1e-6, as a power of two times a Taylor series."""
    x = maximum(x, -60.0)
    exponent = _floor(x * (1 / _LN_2) + 0.5)
    r = x - exponent * _LN_2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _convert_from_bits((exponent + 127) * _MANTISSA_SCALE)


@inlined
def log(x: FloatVector) -> FloatVector:
    """Return log(x) for x >= 1: an approximation from the bit pattern, corrected by the Taylor series of log(1 + r)."""
    approximation = (_convert_to_bits(x) * (1 / _MANTISSA_SCALE) - 126.957) * _LN_2
    r = x * exp(0 - approximation) - 1
    return approximation + r * (1 - r * (1 / 2 - r * (1 / 3)))
