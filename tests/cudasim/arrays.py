"""Stands in for `cupy.ndarray`. It refuses what CuPy refuses, and raises where CuPy is silently wrong."""

import numpy as np

from . import memory
from .cuda import Device, current_device_id
from .state import counters

ATTRIBUTES = ["shape", "dtype", "size", "ndim", "nbytes", "itemsize", "strides", "flags"]
METHODS = [
    "astype",
    "reshape",
    "swapaxes",
    "transpose",
    "ravel",
    "view",
    "copy",
    "fill",
    "sum",
    "min",
    "max",
    "any",
    "all",
    "clip",
    "sort",
]
WAITING_METHODS = ["item", "tolist", "__int__", "__float__", "__bool__"]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
BITWISE = ["and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "eq", "ne", "ge", "gt"]
UNARY = ["neg", "pos", "abs", "invert"]


class ndarray:
    __slots__ = ("__weakref__", "_device_id", "_storage", "base")
    __array_ufunc__ = None  # makes NumPy's operators defer to ours
    __hash__ = None

    def __init__(self, storage, base=None):
        self._storage = storage
        self._device_id = current_device_id() if base is None else base._device_id
        self.base = base

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __repr__(self):
        return f"<simulated {self._storage!r}>"

    def __len__(self):
        return len(self._storage)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index):
        return _wrap(self._storage[_unwrap_index(index)], [self])

    def __setitem__(self, index, value):
        _refuse_sequences([value])
        with np.errstate(all="ignore"):
            self._storage[_unwrap_index(index)] = _unwrap(value, [])

    @property
    def T(self):
        return _wrap(self._storage.T, [self])

    @property
    def device(self):
        return Device(self._device_id)

    @property
    def data(self):
        return memory.MemoryPointer(self._storage)

    def get(self, order="C"):
        counters.syncs += 1
        return self._storage.copy(order)


def on_device(function, waits=False):
    """Turn a function of NumPy arrays into the same function of device arrays."""

    def call(*arguments, **options):
        operands = []
        arguments = _unwrap(arguments, operands)
        options = {name: _unwrap(value, operands) for name, value in options.items()}
        if not operands:
            raise TypeError(f"{function.__name__} needs a device array")
        counters.syncs += waits
        with np.errstate(all="ignore"):  # a GPU never warns
            return _wrap(function(*arguments, **options), operands)

    return call


def _unwrap(value, operands):
    """Replace device arrays with their storage, and list them in `operands`."""
    if isinstance(value, ndarray):
        operands.append(value)
        return value._storage
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, tuple):
        return tuple(_unwrap(element, operands) for element in value)
    if isinstance(value, list):
        return [_unwrap(element, operands) for element in value]
    return value


def _wrap(result, operands):
    """Return `result` as one of the operands, a view of one, or a new array. Scalars stay on the device."""
    if result is None or result is NotImplemented:
        return result
    if isinstance(result, tuple):
        return tuple(_wrap(element, operands) for element in result)
    result = np.asarray(result)
    for operand in operands:
        if result is operand._storage:
            return operand
    for operand in operands:
        if np.may_share_memory(result, operand._storage):
            return ndarray(result, operand if operand.base is None else operand.base)
    return ndarray(memory.upload(result))


def _unwrap_index(index):
    """NumPy then raises on index arrays out of range, which CuPy would wrap around."""
    index_arrays = []
    parts = _unwrap(index if isinstance(index, tuple) else (index,), index_arrays)
    counters.syncs += any(array.dtype == bool for array in index_arrays)
    # With an ellipsis, a single element is a view too, as in CuPy.
    return parts if any(part is Ellipsis for part in parts) else (*parts, Ellipsis)


def _refuse_sequences(values):
    for value in values:
        if isinstance(value, list | tuple):
            raise TypeError(f"Unsupported type {type(value)}")


def _attribute(name):
    return property(lambda array: getattr(array._storage, name))


def _waiting_method(name):
    def call(array):
        counters.syncs += 1
        return getattr(array._storage, name)()

    return call


def _operator(name):
    method = on_device(getattr(np.ndarray, name))

    def call(*operands):
        _refuse_sequences(operands)
        return method(*operands)

    return call


def _add_members(names, make_member):
    for name in names:
        setattr(ndarray, name, make_member(name))


_add_members(ATTRIBUTES, _attribute)
_add_members(METHODS, lambda name: on_device(getattr(np.ndarray, name)))
_add_members(WAITING_METHODS, _waiting_method)
_add_members([f"__{name}__" for name in COMPARISONS + UNARY], _operator)
_add_members([f"__{form}{name}__" for name in ARITHMETIC + BITWISE for form in ("", "r", "i")], _operator)
