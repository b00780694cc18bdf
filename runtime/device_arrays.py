"""Reading a caller's GPU arrays through `__cuda_array_interface__`."""

import math
from typing import Any, NamedTuple

import numpy as np

from twinsr.errors import TwinsrError


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    pitch: int | None = None
    """The bytes from one row to the next, where rows are padded."""


def is_on_device(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def type_of(array: Any) -> ArrayType:
    interface = array.__cuda_array_interface__
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    dense = tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    # The stride of an axis of one element means nothing.
    given = zip(shape, interface.get("strides") or dense, dense, strict=True)
    strides = tuple(stride if side > 1 else usual for side, stride, usual in given)
    if strides == dense and dtype.isnative:
        return ArrayType(shape, dtype)
    if strides[1:] != dense[1:] or strides[0] < dense[0] or strides[0] % dtype.itemsize or not dtype.isnative:
        raise TwinsrError(f"a GPU array has strides {strides}, and only its rows may be padded: make it contiguous")
    return ArrayType(shape, dtype, strides[0])


def is_writable(array: Any) -> bool:
    return not array.__cuda_array_interface__["data"][1]


def address_of(array: Any) -> int:
    return int(array.__cuda_array_interface__["data"][0])


def producer_of(array: Any) -> int | None:
    """The stream that the array's owner works on, if it says."""
    return array.__cuda_array_interface__.get("stream")
