"""What the LAS reader and writer agree on."""

import multiprocessing
import os
from typing import Any

import laspy

# An extra dimension whose description is this, followed by a name, holds that dimension's exact values.
STAND_IN = "exact "
WAVEFORM_RECORD = ("LASF_Spec", 65535)
EVLR_HEADER = 60  # bytes

_FIRST_PROCESS = os.getpid()


def laz_backend() -> Any:
    """The parallel codec's threads do not survive a fork, and a child would wait for them for ever."""
    alone = os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None
    return laspy.LazBackend.LazrsParallel if alone else laspy.LazBackend.Lazrs


def records_of(header: Any, user_id: str) -> dict[int, Any]:
    return {vlr.record_id: vlr for vlr in [*header.vlrs, *(header.evlrs or ())] if vlr.user_id == user_id}


def drop_records(header: Any, user_id: str) -> None:
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [vlr for vlr in records if vlr.user_id != user_id]


def extra_descriptors(header: Any) -> list[Any]:
    return [item for vlr in header.vlrs.get("ExtraBytesVlr")[:1] for item in vlr.extra_bytes_structs]
