"""Arrays of any library: finding their memory, and making more like them for results.

DLPack serves every library. NumPy and the three frameworks are asked directly, which takes a tenth
of the time. A result comes from the library's own allocator, so pb owns no memory after a call.
"""

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from . import _dlpack
from ._library import Error, unsupported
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


def inverse_order(order: Sequence[int]) -> list[int]:
    """The order of axes that undoes a transposition by `order`."""
    return sorted(range(len(order)), key=order.__getitem__)


def without_mask(array: Any) -> Any:
    if isinstance(array, np.ndarray) and hasattr(array, "mask") and np.ma.isMaskedArray(array):
        raise unsupported("pb has no masked arrays: pass array.filled(value)")
    return array


def _refuse_derivative(*gradients: Any) -> NoReturn:
    raise unsupported(
        "this call of pb has no derivative: take it inside the compiled function, or stop the "
        "gradient at the call's inputs or results"
    )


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
        is_strided = found.strides and memory_order(found.shape, found.strides) != row_major
        if is_strided or found.address % TYPES[found.type].size:
            if found.device == "cpu":
                return NUMPY.view(np.from_dlpack(array))
            capsule = self.capsule(self.namespace(array).reshape(array, (-1,)).copy())
            found = found._replace(address=_dlpack.describe(capsule).address)
        return found.address, (found.type, found.shape, found.device), capsule

    def ordered_view(self, array: Any) -> tuple[View, Order]:
        """A view that may have the axes in another order, where that spares a copy."""
        return self.view(array), None

    def strides(self, array: Any) -> Shape | None:
        """An array's own, if a function of this library can depend on them."""
        return None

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

    def refuse_tracing(self) -> None:
        """Fails if the library is recording its ops, among which a call of pb would be missing."""

    def forbid_derivatives(self, inputs: Sequence[Any], outputs: list[Any]) -> list[Any]:
        """The outputs, such that differentiating through them fails, and does not give zero."""
        return outputs


class NumPy(Library):
    def view(self, array: Any) -> View:
        if array.__class__ is not np.ndarray:
            array = np.asarray(without_mask(array))
        dtype, flags = array.dtype, array.flags
        if not (flags.c_contiguous and flags.aligned and dtype.isnative):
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

    def view(self, array: Any, is_contiguous: bool = False) -> View:
        try:
            if not (is_contiguous or array.is_contiguous()) or array.is_neg():
                array = array.detach().resolve_neg().contiguous()
            address, shape, type = array.data_ptr(), array.shape, type_name(array.dtype)
        except RuntimeError as error:
            if not isinstance(error, Error):
                self._refuse_unless_dense(array)
            raise
        if array.is_cpu:
            device = "cpu"
        elif array.is_cuda:
            device = f"{self.gpu}:{array.get_device()}"
        else:
            raise Error(f"pb cannot read a tensor on the device '{array.device}'")
        if address % 8 or not address:
            self._refuse_unless_dense(array)
            if address % array.element_size():
                return self.view(array.detach().clone())
        return address, (type, shape, device), array

    def _refuse_unless_dense(self, array: Any) -> None:
        if array.is_nested or array.layout != self.torch.strided:
            kind = "nested" if array.is_nested else str(array.layout).removeprefix("torch.")
            raise unsupported(f"pb takes dense tensors, not {kind} ones")
        if self.torch._C._functorch.is_functorch_wrapped_tensor(array):
            raise unsupported("the transforms of torch.func cannot see into this call of pb")
        if array.numel() and not array.data_ptr():
            raise unsupported("the tensor has no memory of its own")

    def ordered_view(self, array: Any) -> tuple[View, Order]:
        try:
            if array.is_contiguous():
                return self.view(array, True), None
            order = memory_order(array.shape, array.stride())
            dense = array.detach().permute(order) if order else array
        except RuntimeError as error:
            if not isinstance(error, Error):
                self._refuse_unless_dense(array)
            raise
        return self.view(dense), order

    def strides(self, array: Any) -> Shape:
        return tuple(array.stride())

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        empty, device = self.torch.empty, like.device
        dtype = getattr(self.torch, TYPES[type].numpy_name)
        sizes = shape or [()]  # PyTorch reads them sooner one by one than as a tuple

        def make() -> tuple[Any, int]:
            array = empty(*sizes, dtype=dtype, device=device)
            return array, array.data_ptr()

        return make

    def stream_finder(self, device: str) -> Callable[[], int] | None:
        # The public torch.cuda.current_stream builds an object, which takes longer than a launch.
        find, number = self.torch._C._cuda_getCurrentRawStream, int(device.partition(":")[2])
        return lambda: find(number)

    def refuse_tracing(self) -> None:
        state = self.torch._C
        if state._is_tracing():
            raise unsupported("torch.jit.trace cannot record a call of pb")
        if state._len_torch_dispatch_stack() or state._len_torch_function_stack():
            from torch.fx.experimental.proxy_tensor import get_proxy_mode

            if get_proxy_mode() or state._get_dispatch_mode(state._TorchDispatchModeKey.FAKE):
                raise unsupported("PyTorch cannot trace a call of pb, or run it on fake tensors")

    @functools.cached_property
    def _underivable(self) -> Any:
        class Underivable(self.torch.autograd.Function):  # type: ignore[name-defined]
            backward = jvp = staticmethod(_refuse_derivative)

            @staticmethod
            def forward(context: Any, outputs: list[Any], *inputs: Any) -> tuple[Any, ...]:
                return tuple(output.detach() for output in outputs)

        return Underivable

    def forbid_derivatives(self, inputs: Sequence[Any], outputs: list[Any]) -> list[Any]:
        torch = self.torch
        is_dual = torch.autograd.forward_ad._current_level >= 0
        if is_dual or (torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)):
            return list(self._underivable.apply(outputs, *inputs))
        return outputs


class TorchWrapper(Torch):
    """A subclass that defines its own ops. What its memory holds, if it has any, is its secret."""

    def view(self, array: Any, is_contiguous: bool = False) -> View:
        raise unsupported(f"pb takes plain tensors, not a {type(array).__name__}")

    def ordered_view(self, array: Any) -> tuple[View, Order]:
        return self.view(array), None


def _torch_library(kind: Any) -> Library:
    import torch

    own = getattr(kind, "__torch_dispatch__", torch.Tensor.__torch_dispatch__)
    return Torch() if own is torch.Tensor.__torch_dispatch__ else TorchWrapper()


class Jax(Library):
    def __init__(self) -> None:
        import jax

        self.jax = jax
        self.is_plain: dict[object, bool] = {}  # by sharding and layout

    def _is_plain(self, array: Any) -> bool:
        """Whether it is row-major, in the host's memory."""
        if isinstance(array, self.jax.core.Tracer):
            raise Error(
                "JAX cannot trace into pb: put pb.jit outside jax.jit, jax.grad and jax.vmap"
            )
        if not isinstance(array, self.jax.Array):
            raise unsupported(f"pb takes dense arrays, not a {type(array).__name__}")
        type_name(array.dtype)  # which refuses the keys of jax.random
        if len(array.devices()) > 1:
            raise Error("pb cannot read an array that is spread over devices")
        row_major = "{" + ",".join(map(str, reversed(range(array.ndim)))) + "}"  # as XLA prints it
        return array.device.platform == "cpu" and str(array._pjrt_layout) == row_major

    def view(self, array: Any) -> View:
        try:  # the public form of a layout is slow, and differs among releases
            is_plain = self.is_plain[array.sharding, array._pjrt_layout]
        except (KeyError, AttributeError):
            is_plain = self.is_plain[array.sharding, array._pjrt_layout] = self._is_plain(array)
        if not is_plain:
            is_on_host = array.device.platform == "cpu"
            return NUMPY.view(np.asarray(array)) if is_on_host else super().view(array)
        abstract = array.aval
        return self._address(array), (type_name(abstract.dtype), abstract.shape, "cpu"), array

    @staticmethod
    def _address(array: Any) -> int:
        if not array.is_ready():  # which is quicker to ask than to wait for
            array.block_until_ready()
        return array.unsafe_buffer_pointer()

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        """Nothing has seen the new array, so filling it breaks no promise of immutability."""
        jax, dtype = self.jax, numpy_type(type)
        # A call of XLA's costs far more than a small array, so one call makes several of those.
        # Larger ones gain nothing, since filling them takes most of the time.
        size = byte_size((type, shape, ""))
        count = 8 if size <= 1 << 15 else 2 if size <= 1 << 22 else 1

        def zeros() -> Any:
            array = jax.numpy.zeros(shape, dtype)
            return array if count == 1 else [array] * count

        with jax._src.config.enable_x64(True):  # whose public name differs among releases
            allocate = jax.jit(zeros, out_shardings=like.sharding).lower().compile()
        spare: list[Any] = []

        def make_alone() -> tuple[Any, int]:
            array = allocate()
            return array, array.block_until_ready().unsafe_buffer_pointer()

        def make() -> tuple[Any, int]:
            if not spare or spare[-1].is_deleted():  # a user may free all of jax.live_arrays()
                spare[:] = allocate()
            array = spare.pop()
            return array, self._address(array)

        return make_alone if count == 1 else make


class TensorFlow(Library):
    def __init__(self) -> None:
        import tensorflow
        from tensorflow.python.eager import context, record

        self.tf, self.record = tensorflow, record
        self.is_eager = context.context().executing_eagerly  # of the calling thread
        with tensorflow.init_scope():
            self.eager_class = tensorflow.constant(0).__class__

    def capsule(self, array: Any) -> object:
        if not isinstance(array, self.tf.Tensor | self.tf.Variable):
            raise unsupported(f"pb takes dense tensors, not a {type(array).__name__}")
        self.refuse_tracing()
        return self.tf.experimental.dlpack.to_dlpack(self.tf.convert_to_tensor(array))

    def view(self, array: Any) -> View:
        if array.__class__ is self.eager_class and array.device.endswith("CPU:0"):
            shared = array._numpy_internal()  # unlike numpy(), this copies only a scalar
            if shared.__class__ is np.ndarray:  # which is always dense, aligned and native
                return NUMPY.address(shared), (type_name(shared.dtype), shared.shape, "cpu"), shared
        return super().view(array)

    def maker(self, type: str, shape: Shape, like: Any) -> Maker:
        tf, device = self.tf, like.device
        size = byte_size((type, shape, device))
        dtype = tf.as_dtype(TYPES[type].numpy_name)
        most_copied = 1 << 18  # copying as many bytes takes less time than dispatching an op
        if size <= most_copied and device.endswith("CPU:0"):
            blank_type, number = numpy_type(type), dtype.as_datatype_enum

            def convert() -> tuple[Any, int]:
                # With no device's name to parse, it is made on the host.
                array = self.eager_class(np.empty(shape, blank_type), None, number)
                address = NUMPY.address(array._numpy_internal()) if shape else self.view(array)[0]
                return array, address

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

    def refuse_tracing(self) -> None:
        if not self.is_eager():
            raise unsupported("TensorFlow cannot trace into pb: put pb.jit outside tf.function")

    def forbid_derivatives(self, inputs: Sequence[Any], outputs: list[Any]) -> list[Any]:
        if self.record.could_possibly_record():
            given = (x.handle if isinstance(x, self.tf.Variable) else x for x in inputs)
            tensors = [x for x in given if isinstance(x, self.tf.Tensor)]
            self.record.record_operation("pb", outputs, tensors, _refuse_derivative)
        return outputs


NUMPY = NumPy()

_BY_PACKAGE: dict[str, Callable[[type], Library]] = {
    "torch": _torch_library,
    "jax": lambda kind: Jax(),
    "jaxlib": lambda kind: Jax(),
    "tensorflow": lambda kind: TensorFlow(),
}


class _Libraries(dict[type, Library]):
    def __missing__(self, kind: type) -> Library:
        packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
        known = next((_BY_PACKAGE[name] for name in packages if name in _BY_PACKAGE), None)
        is_foreign = hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray)
        self[kind] = known(kind) if known else Library() if is_foreign else NUMPY
        return self[kind]


# By an array's class. Whatever has no library, such as a number or a list, is left to NumPy.
LIBRARIES = _Libraries()


def view_of(array: Any) -> View:
    return LIBRARIES[array.__class__].view(array)


def call_on(run: Callable[..., list[Any]], entry: Any, arrays: Sequence[Any]) -> Any:
    """A user's call of run(entry, arrays, views), which their framework knows nothing of.

    One output comes back bare, and several as a tuple.
    """
    library: Library = NUMPY
    for array in arrays:
        if (library := LIBRARIES[array.__class__]) is not NUMPY:
            library.refuse_tracing()
            break
    outputs = run(entry, arrays, [LIBRARIES[x.__class__].view(x) for x in arrays])
    if outputs and library.__class__ is LIBRARIES[outputs[0].__class__].__class__:
        outputs = library.forbid_derivatives(arrays, outputs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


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
    return TYPES[signature[0]].size * math.prod(signature[1])
