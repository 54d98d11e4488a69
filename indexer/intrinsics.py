"""Processor instructions that numba does not offer. Only `indexer.compiling` imports this."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

_WORD, _FLAG = ir.IntType(32), ir.IntType(1)


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [place]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _WORD(0), _WORD(3), _WORD(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.void(array, index), generate


@intrinsic
def _trailing_zeros(_: Any, bits: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], _FLAG(0))

    return bits(bits), generate


def implement(prefetch: Callable[..., Any], trailing_zeros: Callable[..., Any]) -> None:
    """Make a kernel's calls of these two functions into single instructions."""
    load_ahead: Any = _prefetch  # numba supplies the first argument of each
    count_zeros: Any = _trailing_zeros
    overload(prefetch, strict=False)(lambda array, index: lambda a, i: load_ahead(a, i))
    overload(trailing_zeros, strict=False)(lambda bits: lambda b: count_zeros(b))
