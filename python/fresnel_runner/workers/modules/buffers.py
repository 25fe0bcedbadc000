"""Measures and checksums the objects that hold bytes, such as numpy's arrays."""

import array
import io
import mmap
import sys
import zlib
from typing import Any

from fresnel_runner.workers.modules.ownership import namespace

_STANDARD = (bytearray, array.array, io.StringIO, io.BytesIO)


def is_array(kind: type) -> bool:
    return issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ()))


def is_buffer(kind: type) -> bool:
    return issubclass(kind, _STANDARD) or is_array(kind)


def size(value: Any) -> int:
    """The bytes that a copy would take."""
    kind = type(value)
    if is_array(kind):
        return int(_plain(value).nbytes)
    if issubclass(kind, io.StringIO):
        return len(_contents(value))
    base: Any = next(base for base in _STANDARD if issubclass(kind, base))
    return int(base.__sizeof__(value))


def owner(value: Any) -> Any:
    """What has the memory of which `value` is a view, or else `value`."""
    return _bases(value)[-1]


def is_constant(value: Any) -> bool:
    """Whether it is an array that cannot be written to, even through its base."""
    *views, last = bases = _bases(value)
    if any(is_array(type(base)) and _plain(base).flags.writeable for base in bases):
        return False
    if issubclass(type(last), mmap.mmap):
        return not last.closed and memoryview(last).readonly
    return is_array(type(last)) or (bool(views) and type(last) is bytes)


def is_mapped(value: Any) -> bool:
    """Whether its memory is a file's, or is shared with other processes."""
    return issubclass(type(owner(value)), mmap.mmap)


def is_contiguous(value: Any) -> bool:
    if is_array(type(value)):
        return bool(_plain(value).flags.forc)
    return type(value) in (bytearray, array.array)


def checksum(value: Any) -> int | None:
    """Copies one that is not contiguous. None if its strings lie elsewhere."""
    if is_array(type(value)) and _plain(value).dtype.kind == "T":
        return None
    return zlib.crc32(_contents(value))


def objects_in(value: Any) -> list[object]:
    """What an array of objects holds. A view can be far larger than its base."""
    plain = _plain(value)
    if not plain.dtype.hasobject or plain.dtype.kind == "T":
        return []
    base = owner(value)
    if base is not value and is_array(type(base)):
        return [base]
    return list(plain.ravel("K").tolist())


def held(value: Any) -> object:
    """Keeps alive the objects that an array holds now."""
    has_objects = is_array(type(value)) and _plain(value).dtype.hasobject
    return _plain(value).copy() if has_objects else None


def _contents(value: Any) -> Any:
    if is_array(type(value)):
        return _plain(value).ravel("K")
    try:
        if issubclass(type(value), io.StringIO):
            return io.StringIO.getvalue(value).encode(errors="surrogatepass")
        if issubclass(type(value), io.BytesIO):
            return io.BytesIO.getvalue(value)
    except ValueError:
        # It is closed.
        return b""
    return value


def _plain(value: Any) -> Any:
    """Without the methods of a subclass."""
    return sys.modules["numpy"].asarray(value)


def _bases(value: Any) -> list[Any]:
    chain = []
    while value is not None:
        chain.append(value)
        kind = type(value)
        if is_array(kind):
            value = sys.modules["numpy"].ndarray.base.__get__(value)
        elif kind is memoryview:
            value = value.obj
        elif kind.__name__ == "DummyArray":
            # numpy puts one between a view with strides of its own and the base.
            value = namespace(value).get("base")
        else:
            break
    return chain
