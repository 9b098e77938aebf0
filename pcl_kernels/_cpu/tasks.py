"""Kernels as addresses, so that one compiled parallel driver can run them all.

A driver of each kernel's own would compile its body three more times. An address here is that of a function
in Numba's calling convention, which takes int64s and returns one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import intrinsic


def _function_type(context: Any, count: int) -> Any:
    return context.call_conv.get_function_type(types.int64, (types.int64,) * count)


@intrinsic
def make_task(typing: Any, body: Any, arguments: Any) -> Any:
    """The addresses of ``task(shared, start, stop)``, which calls ``body(start, stop, *arguments)``, and of
    the ``shared`` to give it, which is on the caller's stack."""
    called = typing.resolve_function_type(body, (types.int64, types.int64, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shared = cgutils.alloca_once_value(builder, values[1])
        task = ir.Function(builder.module, _function_type(context, 3), f"task_{builder.function.name}")
        task.linkage = "internal"
        inside = ir.IRBuilder(task.append_basic_block())
        address, start, stop = context.call_conv.get_arguments(task)
        given = cgutils.unpack_tuple(
            inside, inside.load(inside.inttoptr(address, shared.type)), len(arguments)
        )
        cast = [context.cast(inside, *item) for item in zip(given, arguments, called.args[2:], strict=True)]
        function = context.get_function(body, called)
        context.add_linking_libs(function.libs)
        function(inside, [start, stop, *cast])
        context.call_conv.return_value(inside, start)
        addresses = [builder.ptrtoint(pointer, start.type) for pointer in (task, shared)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(body, arguments), emit


@intrinsic
def call_at(_: Any, address: Any, numbers: Any) -> Any:
    """Call the function at an address with a tuple of int64s. Returns whether it raised an exception."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], _function_type(context, len(numbers)).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[1])
        return context.call_conv.call_function(builder, function, types.int64, tuple(numbers), arguments)[
            0
        ].is_error

    return types.boolean(types.int64, types.UniTuple(types.int64, len(numbers))), emit


def address_of(function: Any, count: int) -> int:
    """Compile, or load, a function of ``count`` int64s, and return its address."""
    signature = (types.int64,) * count
    function.compile(signature)
    compiled = function.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
