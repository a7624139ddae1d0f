"""Arrays of any library: finding their memory, and making more like them for results.

DLPack serves every library. NumPy and the three frameworks are asked directly, which takes a tenth
of the time. A result comes from the library's own allocator, so pb owns no memory after a call.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _dlpack
from ._library import Error
from ._types import TYPES, numpy_type, type_name

Shape = tuple[int, ...]
Signature = tuple[str, Shape, str]  # the type, the shape and the device

# Dense, row-major memory: its address, its signature, and what keeps it alive.
View = tuple[int, Signature, object]

# An array's axes from the outermost in memory to the innermost; None for row-major.
Order = tuple[int, ...] | None

# Makes an array, and gives it with its address.
Maker = Callable[[], tuple[Any, int]]


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> Order:
    """All the axes, if the elements are dense; otherwise None. Strides are in elements."""
    long = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda a: -strides[a])
    expected = 1
    for axis in reversed(long):
        if strides[axis] != expected:
            return None
        expected *= shape[axis]
    remaining = iter(long)
    return tuple(next(remaining) if size > 1 else axis for axis, size in enumerate(shape))


class Library:
    """A library that is known only through DLPack and the array API."""

    def capsule(self, array: Any) -> object:
        return _dlpack.capsule_of(array)

    def namespace(self, array: Any) -> Any:
        if hasattr(array, "__array_namespace__"):
            return array.__array_namespace__()
        return sys.modules[type(array).__module__.partition(".")[0]]

    def view(self, array: Any) -> View:
        capsule = self.capsule(array)
        found = _dlpack.describe(capsule)
        row_major = tuple(range(len(found.shape)))
        if found.strides and memory_order(found.shape, found.strides) != row_major:
            if found.device == "cpu":
                return NUMPY.view(np.from_dlpack(array))
            capsule = self.capsule(self.namespace(array).reshape(array, (-1,)).copy())
            found = found._replace(address=_dlpack.describe(capsule).address)
        return found.address, (found.type, found.shape, found.device), capsule

    def ordered_view(self, array: Any) -> tuple[View, Order]:
        """A view that may have the axes in another order, where that spares a copy."""
        return self.view(array), None

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        """Results go where `like` is."""
        if self.view(like)[1][2] == "cpu":
            return NUMPY.maker(type, shape, None)
        namespace, device = self.namespace(like), like.device
        dtype = numpy_type(type)

        def make() -> tuple[Any, int]:
            with device:
                array = namespace.empty(shape, dtype=dtype)
            return array, self.view(array)[0]

        return make

    def leading(self, array: Any, count: int, shape: Shape) -> Any:
        """The first `count` elements, in a new shape."""
        return array.reshape(-1)[:count].reshape(shape)

    def stream_finder(self, device: str) -> Callable[[], int] | None:
        """What gives the current stream, if the library orders both work and memory by it."""
        return None


class NumPy(Library):
    def view(self, array: Any) -> View:
        if array.__class__ is not np.ndarray:
            array = np.asarray(array)
        dtype = array.dtype
        if not (array.flags.c_contiguous and dtype.isnative):
            array = np.array(array, dtype.newbyteorder("="), order="C")
        return self.address(array), (type_name(dtype), array.shape, "cpu"), array

    @staticmethod
    def address(array: Any) -> int:
        try:
            return ctypes.addressof(ctypes.c_char.from_buffer(array))  # the quickest way
        except (TypeError, ValueError):  # it is read-only, empty or of an added type
            return array.ctypes.data

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        dtype, address = numpy_type(type), self.address

        def make() -> tuple[Any, int]:
            array = np.empty(shape, dtype)
            return array, address(array)

        return make


class Torch(Library):
    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.gpu = "hip" if torch.version.hip else "cuda"

    def view(self, array: Any) -> View:
        if not array.is_contiguous() or array.is_neg():
            array = array.detach().resolve_neg().contiguous()
        if array.is_cpu:
            device = "cpu"
        elif array.is_cuda:
            device = f"{self.gpu}:{array.get_device()}"
        else:
            raise Error(f"pb cannot read a tensor on the device '{array.device}'")
        return array.data_ptr(), (type_name(array.dtype), array.shape, device), array

    def ordered_view(self, array: Any) -> tuple[View, Order]:
        order = None if array.is_contiguous() else memory_order(array.shape, array.stride())
        return self.view(array.detach().permute(order) if order else array), order

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        empty, device = self.torch.empty, like.device
        dtype = getattr(self.torch, TYPES[type].numpy_name)

        def make() -> tuple[Any, int]:
            array = empty(shape, dtype=dtype, device=device)
            return array, array.data_ptr()

        return make

    def stream_finder(self, device: str) -> Callable[[], int] | None:
        # The public torch.cuda.current_stream builds an object, which takes longer than a launch.
        find, number = self.torch._C._cuda_getCurrentRawStream, int(device.partition(":")[2])
        return lambda: find(number)


class Jax(Library):
    def __init__(self) -> None:
        import jax

        self.jax = jax
        self.is_on_host: dict[object, bool] = {}  # by sharding

    def view(self, array: Any) -> View:
        try:
            on_host = self.is_on_host[array.sharding]
        except (KeyError, AttributeError):
            if isinstance(array, self.jax.core.Tracer):
                raise Error(
                    "JAX cannot trace into pb: put pb.jit outside jax.jit, jax.grad and jax.vmap"
                ) from None
            if len(array.devices()) > 1:
                raise Error("pb cannot read an array that is spread over devices") from None
            on_host = self.is_on_host[array.sharding] = array.device.platform == "cpu"
        if not on_host:
            return super().view(array)
        address = array.block_until_ready().unsafe_buffer_pointer()
        return address, (type_name(array.dtype), array.shape, "cpu"), array

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        """Nothing has seen the new array, so filling it breaks no promise of immutability."""
        jax, dtype = self.jax, numpy_type(type)
        with jax.enable_x64(True):
            zeros = jax.jit(lambda: jax.numpy.zeros(shape, dtype), out_shardings=like.sharding)
            allocate = zeros.lower().compile()

        def make() -> tuple[Any, int]:
            array = allocate()
            return array, array.block_until_ready().unsafe_buffer_pointer()

        return make


class TensorFlow(Library):
    def __init__(self) -> None:
        import tensorflow

        self.tf = tensorflow
        with tensorflow.init_scope():
            self.eager_class = tensorflow.constant(0).__class__

    def capsule(self, array: Any) -> object:
        return self.tf.experimental.dlpack.to_dlpack(self.tf.convert_to_tensor(array))

    def view(self, array: Any) -> View:
        if array.__class__ is self.eager_class and array.device.endswith("CPU:0"):
            shared = array._numpy()  # unlike numpy(), this copies only a scalar
            if shared.__class__ is np.ndarray:
                return NUMPY.view(shared)
        return super().view(array)

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        tf, device = self.tf, like.device
        size = byte_size((type, shape, device))
        dtype = tf.as_dtype(TYPES[type].numpy_name)
        most_copied = 1 << 18  # copying as many bytes takes less time than dispatching an op
        if size <= most_copied and device.endswith("CPU:0"):
            blank_type, number = numpy_type(type), dtype.as_datatype_enum

            def convert() -> tuple[Any, int]:
                array = self.eager_class(np.empty(shape, blank_type), device, number)
                return array, self.view(array)[0]

            return convert

        sizes = tf.constant(shape, tf.int32)
        # Empty has no kernel for the wider unsigned types, whose signed twins take as many bytes.
        stored = tf.as_dtype(dtype.name.removeprefix("u")) if size else dtype

        def make() -> tuple[Any, int]:
            with tf.device(device):
                array = tf.raw_ops.Empty(shape=sizes, dtype=stored)
                array = array if stored == dtype else tf.bitcast(array, dtype)
            return array, self.view(array)[0]

        return make

    def leading(self, array: Any, count: int, shape: Shape) -> Any:
        return self.tf.reshape(self.tf.reshape(array, [-1])[:count], shape)


NUMPY = NumPy()

_BY_PACKAGE: dict[str, Callable[[], Library]] = {
    "torch": Torch,
    "jax": Jax,
    "jaxlib": Jax,
    "tensorflow": TensorFlow,
}


class _Libraries(dict[type, Library]):
    def __missing__(self, kind: type) -> Library:
        packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
        known = next((_BY_PACKAGE[name] for name in packages if name in _BY_PACKAGE), None)
        is_foreign = hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray)
        self[kind] = known() if known else Library() if is_foreign else NUMPY
        return self[kind]


# By an array's class. Whatever has no library, such as a number or a list, is left to NumPy.
LIBRARIES = _Libraries()


def view_of(array: Any) -> View:
    return LIBRARIES[array.__class__].view(array)


def host_view(array: Any) -> View:
    """As view_of, but an array on a GPU is copied to the host."""
    view = view_of(array)
    if view[1][2] == "cpu":
        return view
    for method in "cpu", "get":  # PyTorch's and CuPy's; the others convert to NumPy
        if callable(getattr(array, method, None)):
            return view_of(getattr(array, method)())
    return view_of(np.asarray(array))


def byte_size(signature: Signature) -> int:
    size = TYPES[signature[0]].size
    for extent in signature[1]:
        size *= extent
    return size
