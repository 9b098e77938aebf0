"""A NumPy allocator that keeps freed blocks for the next call. It is in force only within our functions.

The C library gives large freed blocks back to the system, and mapping them in again takes several times as
long as voxelizing. Its limits could be raised, but only for the whole process. NumPy lets a context choose
its allocator instead (NEP 49), and an array is freed by the one that made it, wherever that happens.
"""

import contextvars
import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import leading_zeros

from .compiler import CHECKED, helper, intrinsic, jit
from .native import address_of, call_c, keep_for_good, python_function
from .numpy_api import API, DEFAULT_HANDLER, SET_HANDLER, open_capsule
from .pointers import exchange, pointer_into, replace_if, words_at

if CHECKED:
    from . import checked

SMALLEST, LARGEST = 2**14, 2**26  # bytes in a block that is kept
MOST_BYTES, MOST_BLOCKS = 2**27, 256  # past either, the blocks that were freed longest ago are let go
SIZE_BITS = 3  # sizes are rounded up to so many leading bits, so that clouds of similar size share blocks

# The store is int64s: NumPy's own allocator, some counters, and each kept block's address and size.
CONTEXT, MALLOC, CALLOC, REALLOC, FREE, LOCKED, COUNT, BYTES, BLOCKS = range(9)
STORE_WORDS = BLOCKS + 2 * MOST_BLOCKS

_CAPSULE_NAME = b"mem_handler"


@helper
def _is_kept(size: int) -> bool:
    return SMALLEST <= size <= LARGEST


@helper
def _rounded(size: int) -> int:
    if not _is_kept(size):
        return size
    step = 1 << (64 - leading_zeros(size) - SIZE_BITS)
    return (size + step - 1) // step * step


@helper
def _remove(store: Any, place: int) -> int:
    """Take a block off the list, and return its address."""
    blocks = pointer_into(store, BLOCKS)
    address = blocks[2 * place]
    store[COUNT] -= 1
    store[BYTES] -= blocks[2 * place + 1]
    for word in range(2 * place, 2 * store[COUNT]):
        blocks[word] = blocks[word + 2]
    return address


@helper
def _reuse(store: Any, size: int) -> int:
    """A block of this size, or 0. Without a GIL, a thread that meets another here gets 0 too.

    Taking the lowest address gives each array the same block from call to call, and so the same cores'
    caches.
    """
    address = chosen = 0
    if _is_kept(size) and replace_if(pointer_into(store, LOCKED), 0, 1):
        for place in range(store[COUNT]):
            block = pointer_into(store, BLOCKS + 2 * place)
            if block[1] == size and (address == 0 or block[0] < address):
                address, chosen = block[0], place
        if address:
            _remove(store, chosen)
        exchange(pointer_into(store, LOCKED), 0)
    return address


@helper
def _trim(store: Any, most_bytes: int) -> None:
    while store[BYTES] > most_bytes or store[COUNT] == MOST_BLOCKS:
        size = store[BLOCKS + 1]
        call_c(store[FREE], (store[CONTEXT], _remove(store, 0), size))


def _define_fill(fill: Any) -> Any:
    def define(_: Any, address: Any, size: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            fill(builder, builder.inttoptr(values[0], ir.IntType(8).as_pointer()), values[1])

        return types.void(types.int64, types.int64), emit

    return intrinsic(define)


_clear = _define_fill(lambda builder, address, size: cgutils.memset(builder, address, size, 0))
_poison_if_checked = _define_fill(checked.spoil if CHECKED else lambda *_: None)


def _malloc(context: int, size: int) -> int:
    store, rounded = words_at(context, STORE_WORDS), _rounded(size)
    address = _reuse(store, rounded) or call_c(store[MALLOC], (store[CONTEXT], rounded))
    if address:
        _poison_if_checked(address, size)
    return address


def _calloc(context: int, count: int, itemsize: int) -> int:
    store, rounded = words_at(context, STORE_WORDS), _rounded(count * itemsize)
    address = _reuse(store, rounded)
    if not address:
        return call_c(store[CALLOC], (store[CONTEXT], rounded, 1))
    _clear(address, count * itemsize)
    return address


def _realloc(context: int, address: int, size: int) -> int:
    store = words_at(context, STORE_WORDS)
    return call_c(store[REALLOC], (store[CONTEXT], address, _rounded(size)))


def _free(context: int, address: int, size: int) -> int:
    store, rounded = words_at(context, STORE_WORDS), _rounded(size)
    if not (address and _is_kept(size) and replace_if(pointer_into(store, LOCKED), 0, 1)):
        return call_c(store[FREE], (store[CONTEXT], address, rounded))
    _trim(store, MOST_BYTES - rounded)
    block = pointer_into(store, BLOCKS + 2 * store[COUNT])
    block[0], block[1] = address, rounded
    store[COUNT] += 1
    store[BYTES] += rounded
    return exchange(pointer_into(store, LOCKED), 0)


@jit
def _let_go(store: Any) -> None:
    if replace_if(pointer_into(store, LOCKED), 0, 1):
        _trim(pointer_into(store, 0), 0)
        exchange(pointer_into(store, LOCKED), 0)


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (("name", ctypes.c_char * 127), ("version", ctypes.c_uint8), ("allocator", ctypes.c_int64 * 5))


_new_capsule = python_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
_default = ctypes.py_object.from_address(API[DEFAULT_HANDLER]).value

_store = np.zeros(STORE_WORDS, np.int64)
_store[: FREE + 1] = _Handler.from_address(open_capsule(_default, _CAPSULE_NAME)).allocator
_functions = [jit(function, for_c=True) for function in (_malloc, _calloc, _realloc, _free)]
_addresses = [address_of(function, for_c=True) for function in _functions]
_handler = _Handler(b"pcl_kernels", 1, (_store.ctypes.data, *_addresses))
_ours = _new_capsule(ctypes.addressof(_handler), _CAPSULE_NAME, None)
keep_for_good((_store, _functions, _handler, _CAPSULE_NAME))

# NumPy keeps the allocator in a context variable, which is quicker to set than its setter is to call.
_probe = contextvars.Context()
_probe.run(ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(API[SET_HANDLER]), _ours)
(_allocator,) = _probe


def start_recycling() -> contextvars.Token[Any]:
    """Put our allocator in force, unless the user has chosen one, until the token is reset."""
    earlier = _allocator.get()
    return _allocator.set(_ours if earlier is _default else earlier)


def release_blocks() -> None:
    """Give back every block that is kept."""
    _let_go(_store)
