"""Compiled functions as addresses, so that one parallel driver can run every kernel, and C can call ours.

A driver of each kernel's own would compile its body three more times. Every function here takes int64s, and
returns one.
"""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils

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
    """Call one of Numba's functions with a tuple of int64s. Returns 0, or the address of its exception."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], _function_type(context, len(numbers)).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[1])
        status, _ = context.call_conv.call_function(builder, function, types.int64, tuple(numbers), arguments)
        exception = builder.ptrtoint(status.excinfoptr, values[0].type)
        return builder.select(status.is_error, exception, values[0].type(0))

    return types.int64(types.int64, types.UniTuple(types.int64, len(numbers))), emit


@intrinsic
def call_c(_: Any, address: Any, numbers: Any) -> Any:
    """Call one of C's functions with a tuple of int64s, and return its result."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * len(numbers))
        function = builder.inttoptr(values[0], kind.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(numbers))), emit


@intrinsic
def raise_if_any(_: Any, exception: Any) -> Any:
    """Raise what ``call_at`` returned, in this thread or another."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with builder.if_then(cgutils.is_not_null(builder, values[0]), likely=False):
            pointer = builder.inttoptr(values[0], callconv.excinfo_ptr_t)
            status = context.call_conv._get_return_status(builder, callconv.RETCODE_USEREXC, pointer)
            context.call_conv.return_status_propagate(builder, status)

    return types.void(types.int64), emit


def address_of(function: Any, *, for_c: bool = False) -> int:
    """Compile, or load, a function of int64s, and return its address, or that of its entry point for C."""
    signature = (types.int64,) * function.py_func.__code__.co_argcount
    function.compile(signature)
    compiled = function.overloads[signature]
    name = compiled.fndesc.llvm_cfunc_wrapper_name if for_c else compiled.fndesc.llvm_func_name
    return int(compiled.library.get_pointer_to_function(name))


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of Python's C API. Its types are not set on ``ctypes.pythonapi``, which is shared."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


# For what native code may still use while the interpreter shuts down.
keep_for_good = python_function("Py_IncRef", None, ctypes.py_object)
