"""Another library on the simulated cards, with streams and both sides of DLPack.

No simulated work runs before a wait, and fresh memory is NaN, so a missing wait gives NaN.
"""

import contextlib
import ctypes as c
import os
from pathlib import Path

import numpy as np

PLUGIN = Path(os.environ.get("SAMEWISE_TEST_PLUGIN_DIR", "/"), "python/libsamewise_shared-gpu.so")
CUDA, LEGACY, PER_THREAD = 2, 1, 2
READ_ONLY, IS_COPIED = 1, 2
TO_DEVICE, TO_HOST = 1, 2
KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}

DELETER = c.CFUNCTYPE(None, c.c_void_p)
SIZES = c.POINTER(c.c_int64)


class DLTensor(c.Structure):
    _fields_ = (
        *[("data", c.c_void_p), ("device_type", c.c_int32), ("card", c.c_int32)],
        *[("ndim", c.c_int32), ("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16)],
        *[("shape", SIZES), ("strides", SIZES), ("byte_offset", c.c_uint64)],
    )


class Managed(c.Structure):
    _fields_ = ("tensor", DLTensor), ("context", c.c_void_p), ("deleter", DELETER)


class Versioned(c.Structure):
    _fields_ = (
        *[("major", c.c_uint32), ("minor", c.c_uint32), ("context", c.c_void_p)],
        *[("deleter", DELETER), ("flags", c.c_uint64), ("tensor", DLTensor)],
    )


NAMES = {Managed: (b"dltensor", b"used_dltensor")}
NAMES[Versioned] = b"dltensor_versioned", b"used_dltensor_versioned"


def python_function(name, result, *parameters):
    return c.PYFUNCTYPE(result, *parameters)((name, c.pythonapi))


new_capsule = python_function("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
content_of = python_function("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
name_of = python_function("PyCapsule_GetName", c.c_char_p, c.py_object)
rename = python_function("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)


class Gpu:
    def __init__(self):
        self.library = c.CDLL(str(PLUGIN))
        self.kept = []  # What C code may point to for as long as the process lives.

    def call(self, name, *arguments):
        """Every argument and result fits a pointer's register."""
        function = getattr(self.library, f"gpu_{name}")
        function.restype = c.c_void_p
        return function(*(x if isinstance(x, bytes) else c.c_void_p(x) for x in arguments)) or 0

    def count(self, *functions):
        return sum(self.call("calls_of", name.encode()) for name in functions)

    def copies(self):
        return self.count("cudaMemcpyAsync", "cudaMemcpyPeerAsync")

    @contextlib.contextmanager
    def on(self, card):
        self.call("set_device", card)
        yield
        self.call("set_device", 0)


class Produced:
    """Its elements are still on their way to the card, on a stream of its own."""

    def __init__(self, gpu, array, view=None, *, card=0, flags=0, is_old=False):
        self.gpu, self.card, self.flags, self.is_old = gpu, card, flags, is_old
        self.host = np.array(array, order="C")
        self.view = self.host if view is None else view(self.host)
        self.exports, self.capsules = 0, []
        gpu.kept.append(self)
        with gpu.on(card):
            self.stream = gpu.call("new_stream")
            self.address = gpu.call("allocate", card, max(self.host.nbytes, 1), self.stream)
            self._copy(self.address, self.host.ctypes.data, TO_DEVICE)

    def _copy(self, to, source, kind):
        self.gpu.call("copy", to, source, self.host.nbytes, kind, self.stream)

    def read(self):
        result = np.empty_like(self.host)
        self._copy(result.ctypes.data, self.address, TO_HOST)
        self.gpu.call("synchronize", self.stream)
        return result

    def __dlpack_device__(self):
        return CUDA, self.card

    def __dlpack__(self, *, stream=None, **options):
        if self.is_old and options:
            raise TypeError("unexpected keyword")
        assert stream != 0 and not options.get("copy")
        with self.gpu.on(self.card):
            self.gpu.call("follow", stream or LEGACY, self.stream)
        view, kind = self.view, Managed if self.is_old else Versioned
        steps = [stride // view.itemsize for stride in view.strides]
        sizes = [(c.c_int64 * view.ndim)(*each) for each in (view.shape, steps)]
        element = KINDS[view.dtype.kind], 8 * view.itemsize, 1
        offset = view.ctypes.data - self.host.ctypes.data
        tensor = DLTensor(self.address, CUDA, self.card, view.ndim, *element, *sizes, offset)
        managed = kind(tensor=tensor, deleter=DELETER(self._delete))
        managed.major, managed.flags = 1, self.flags
        self.gpu.kept.append(managed)
        self.exports += 1
        self.capsules.append(new_capsule(c.addressof(managed), NAMES[kind][0], None))
        return self.capsules[-1]

    def _delete(self, _):
        """Like an allocator that gives the memory to its next user at once."""
        self.exports -= 1
        if self.exports == 0 and getattr(self, "frees", False):
            self.gpu.call("free", self.address, self.stream)


class Consumed:
    """Starts to read a dense array on the stream that it names."""

    def __init__(self, gpu, array, stream, *, reads_on=None, **options):
        self.gpu, self.stream = gpu, reads_on or stream
        capsule = array.__dlpack__(stream=stream, **options)
        kind = Versioned if "max_version" in options else Managed
        self.managed = kind.from_address(content_of(capsule, NAMES[kind][0]))
        rename(capsule, NAMES[kind][1])
        self.address = self.managed.tensor.data + self.managed.tensor.byte_offset
        self.result = np.empty(array.shape, array.dtype)
        gpu.kept.append(self.result)
        target = self.result.ctypes.data
        gpu.call("copy", target, self.address, self.result.nbytes, TO_HOST, self.stream)

    def drop(self):
        self.managed.deleter(c.addressof(self.managed))

    def read(self):
        self.gpu.call("synchronize", self.stream)
        return self.result
