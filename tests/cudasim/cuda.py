"""Stands in for `cupy.cuda` and the memory pool."""

import contextlib
from types import MappingProxyType

from .state import counters

_entered_device_ids = [0]


class Device:
    """Any id is valid, so that a test can check that launches enter the device of their arrays."""

    compute_capability = "75"
    mem_info = (1 << 30, 2 << 30)  # free and total bytes
    attributes = MappingProxyType({"MultiProcessorCount": 2})  # few, to keep grids sized by it small

    def __init__(self, device=None):
        self.id = current_device_id() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return hash(self.id)

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        _entered_device_ids.append(self.id)
        return self

    def __exit__(self, *exception):
        _entered_device_ids.pop()

    def synchronize(self):
        counters.syncs += 1


class Stream:
    ptds = contextlib.nullcontext()  # launches run at once, so no stream differs from another

    def is_capturing(self):
        return False

    def record(self):
        return object()

    def wait_event(self, event):
        assert event is not None

    def synchronize(self):
        counters.syncs += 1


class MemoryPool:
    def free_bytes(self):
        return 0


def current_device_id():
    return _entered_device_ids[-1]


def get_current_stream():
    return Stream()
