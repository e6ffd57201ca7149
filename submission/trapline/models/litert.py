"""ctypes bindings to the C API of LiteRT.

The library does not link to Python, so one copy serves every Python version, and ctypes releases
the GIL during each call. Signatures change between releases: these are those of `VERSION`.
"""

import ctypes
import importlib.metadata
import importlib.util
import math
import sys
import threading
import weakref
from contextlib import ExitStack, nullcontext
from ctypes import byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapline.arrays import Floats, Pixels
from trapline.system.chatter import without_chatter
from trapline_schema.platforms import LINUX_LIBRARY, get_library_entry, get_processor

VERSION, PACKAGE = "2.5.1", "ai_edge_litert"
_LIBRARY_NAMES = {"darwin": "libLiteRt.dylib", "win32": "libLiteRt.dll"}
_ZIP_ROOT = Path(__file__).absolute().parents[2]
_FIRST_COMPILATION = threading.Lock()  # Acquired once, and never released.

_CPU_ACCELERATOR = 1
_ANY_TYPE_INT, _OPTION_ACCELERATORS, _OPTION_MIN_LOG_SEVERITY, _SEVERITY_ERROR = 2, 24, 25, 3
_ELEMENT_FLOAT32, _ELEMENT_UINT8, _ELEMENT_INT8 = 1, 3, 9
_DTYPES = {_ELEMENT_FLOAT32: "float32", _ELEMENT_UINT8: "uint8"}
_BUFFER_ALIGNMENT = 64
_BUFFER_PADDING = 128  # XNNPACK's kernels may read past the end of a tensor.
_MAX_RANK, _RANK_MASK = 8, 0x7F

_POINTER = c_void_p
_DESTRUCTOR = ctypes.CFUNCTYPE(None, c_void_p)
_NO_OP_DESTRUCTOR = _DESTRUCTOR(lambda _: None)
# Argument types, by function name without its "LiteRt" prefix. Each returns a LiteRtStatus.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "CreateEnvironment": (c_int, _POINTER, _POINTER),
    "CreateModelFromBuffer": (_POINTER, c_char_p, c_size_t, _POINTER),
    "GetModelSignature": (_POINTER, c_size_t, _POINTER),
    "GetNumSignatureInputs": (_POINTER, _POINTER),
    "GetNumSignatureOutputs": (_POINTER, _POINTER),
    "GetSignatureInputTensorByIndex": (_POINTER, c_size_t, _POINTER),
    "GetSignatureOutputTensorByIndex": (_POINTER, c_size_t, _POINTER),
    "GetSignatureOutputName": (_POINTER, c_size_t, _POINTER),
    "GetSignatureSubgraph": (_POINTER, _POINTER),
    "GetNumSubgraphOps": (_POINTER, _POINTER),
    "GetSubgraphOp": (_POINTER, c_size_t, _POINTER),
    "GetNumOpInputs": (_POINTER, _POINTER),
    "GetOpInput": (_POINTER, c_size_t, _POINTER),
    "GetRankedTensorType": (_POINTER, _POINTER),
    "CreateOptions": (_POINTER,),
    "SetOptionsHardwareAccelerators": (_POINTER, c_int),
    "CreateOpaqueOptions": (c_char_p, c_char_p, _DESTRUCTOR, _POINTER),
    "AddOpaqueOptions": (_POINTER, _POINTER),
    "CreateCompiledModel": (_POINTER, _POINTER, _POINTER, _POINTER),
    "CreateTensorBufferFromHostMemory": (_POINTER, _POINTER, c_size_t, _POINTER, _POINTER),
    "RunCompiledModel": (_POINTER, c_size_t, c_size_t, _POINTER, c_size_t, _POINTER),
}
_HANDLE_TYPES = ("Environment", "Model", "Options", "CompiledModel", "TensorBuffer")


class LiteRtError(RuntimeError):
    """The library cannot be loaded, or one of its functions returned an error status."""


class _EnvironmentOption(ctypes.Structure):
    """LiteRtEnvOption with an integer value. The union aligns its LiteRtAny to 8 bytes."""

    _fields_ = (("tag", c_int), ("padding", c_int), ("value_type", c_int), ("value", c_int64))


class _TensorType(ctypes.Structure):
    """LiteRtRankedTensorType. The low bits of `flags` are the rank."""

    _fields_ = (
        ("element_type", c_int),
        ("flags", c_uint32),
        ("dimensions", c_int32 * _MAX_RANK),
        ("strides", c_uint32 * _MAX_RANK),
    )


def find_library() -> Path | None:
    """Return the zip's library for this processor, or else the installed one if it is `VERSION`."""
    bundled = _ZIP_ROOT / get_library_entry(get_processor())
    if sys.platform == "linux" and bundled.is_file():
        return bundled
    spec = importlib.util.find_spec(PACKAGE)
    if spec is None or spec.origin is None or importlib.metadata.version(PACKAGE) != VERSION:
        return None
    return Path(spec.origin).with_name(_LIBRARY_NAMES.get(sys.platform, LINUX_LIBRARY))


@cache
def load_library() -> ctypes.CDLL:
    """Load the library and declare its signatures."""
    path = find_library()
    if path is None:
        raise LiteRtError(
            f"there is no library for {sys.platform} on {get_processor()}; install "
            f"ai-edge-litert=={VERSION}, or pack the zip with this --processor"
        )
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise LiteRtError(f"cannot load {path}: {error}") from None
    for name, argument_types in _SIGNATURES.items():
        getattr(library, f"LiteRt{name}").argtypes = argument_types
    for handle_type in _HANDLE_TYPES:
        destructor = getattr(library, f"LiteRtDestroy{handle_type}")
        destructor.argtypes, destructor.restype = (_POINTER,), None
    return library


def has_int8_weights(model_bytes: bytes) -> bool:
    """Return whether any operator of a .tflite model has an int8 input. Nothing is compiled."""
    with ExitStack() as resources:
        *_, signature = _load_model(resources, model_bytes)
        subgraph = _get_value(c_void_p, "GetSignatureSubgraph", signature)
        return any(
            _get_tensor_type(tensor).element_type == _ELEMENT_INT8
            for operator in _list_items("GetNumSubgraphOps", "GetSubgraphOp", subgraph)
            for tensor in _list_items("GetNumOpInputs", "GetOpInput", operator)
        )


class Interpreter:
    """A .tflite model compiled for the CPU, with one image as its input. Not thread-safe.

    Its native memory and threads are released when it is garbage-collected.
    """

    def __init__(self, model_bytes: bytes, thread_count: int) -> None:
        with ExitStack() as resources:
            environment, model, signature = _load_model(resources, model_bytes)
            options = _create_cpu_options(resources, thread_count)
            # The first compilation in a process prints a notice, whatever the log severity.
            with without_chatter() if _FIRST_COMPILATION.acquire(blocking=False) else nullcontext():
                self._compiled_model = _create_handle(
                    resources, "CompiledModel", environment, model, options
                )
            inputs = _list_items(
                "GetNumSignatureInputs", "GetSignatureInputTensorByIndex", signature
            )
            outputs = _list_items(
                "GetNumSignatureOutputs", "GetSignatureOutputTensorByIndex", signature
            )
            self._inputs, self._input_buffers = _create_buffers(resources, inputs)
            arrays, self._output_buffers = _create_buffers(resources, outputs)
            self._outputs = [arrays[index] for index in _get_output_order(signature, len(arrays))]
            # At exit, a daemon thread may still be running the model.
            weakref.finalize(self, resources.pop_all().close).atexit = False
        self.output_shapes: list[tuple[int, ...]] = [array.shape[1:] for array in self._outputs]

    def run_inference(self, image: Pixels) -> list[Floats]:
        """Return each output for `image`, with a leading batch dimension of 1."""
        (input_array,) = self._inputs
        if image.shape != input_array.shape[1:]:
            raise ValueError(f"Expected an image of {input_array.shape[1:]}; got {image.shape}.")
        np.copyto(input_array[0], image, casting="no")
        inputs, outputs = self._input_buffers, self._output_buffers
        _call_function(
            "RunCompiledModel", self._compiled_model, 0, 1, inputs, len(outputs), outputs
        )
        return [array.copy() for array in self._outputs]


def _call_function(name: str, *arguments: Any) -> None:
    if status := getattr(load_library(), f"LiteRt{name}")(*arguments):
        cause = " (the file is corrupt or truncated)" if name == "CreateModelFromBuffer" else ""
        raise LiteRtError(f"LiteRt{name} returned status {status}{cause}")


def _get_value(value_type: Any, name: str, *arguments: Any) -> Any:
    """Call a function whose last parameter is an output of `value_type`, and return that."""
    value = value_type()
    _call_function(name, *arguments, byref(value))
    return value


def _get_tensor_type(tensor: c_void_p) -> Any:
    return _get_value(_TensorType, "GetRankedTensorType", tensor)


def _list_items(count_function: str, item_function: str, owner: c_void_p) -> list[c_void_p]:
    count = _get_value(c_size_t, count_function, owner).value
    return [_get_value(c_void_p, item_function, owner, index) for index in range(count)]


def _create_handle(resources: ExitStack, kind: str, *arguments: Any, source: str = "") -> Any:
    """Call LiteRtCreate`kind``source`. The handle and `arguments` live until `resources` closes."""
    handle = _get_value(c_void_p, f"Create{kind}{source}", *arguments)
    destructor = getattr(load_library(), f"LiteRtDestroy{kind}")
    resources.callback(lambda _referenced: destructor(handle), arguments)
    return handle


def _load_model(resources: ExitStack, model_bytes: bytes) -> tuple[c_void_p, c_void_p, c_void_p]:
    """Return a new environment, the model, which refers to `model_bytes`, and its signature."""
    values = {_OPTION_MIN_LOG_SEVERITY: _SEVERITY_ERROR, _OPTION_ACCELERATORS: _CPU_ACCELERATOR}
    options = (_EnvironmentOption * len(values))(
        *(_EnvironmentOption(tag, 0, _ANY_TYPE_INT, value) for tag, value in values.items())
    )
    environment = _create_handle(resources, "Environment", len(options), options)
    model = _create_handle(
        resources, "Model", environment, model_bytes, len(model_bytes), source="FromBuffer"
    )
    return environment, model, _get_value(c_void_p, "GetModelSignature", model, 0)


def _create_cpu_options(resources: ExitStack, thread_count: int) -> Any:
    toml = f"num_threads = {thread_count}\n".encode()
    resources.callback(lambda _referenced: None, toml)  # LiteRT keeps the pointer, not a copy.
    options = _create_handle(resources, "Options")
    _call_function("SetOptionsHardwareAccelerators", options, _CPU_ACCELERATOR)
    xnnpack = _get_value(c_void_p, "CreateOpaqueOptions", b"xnnpack", toml, _NO_OP_DESTRUCTOR)
    _call_function("AddOpaqueOptions", options, xnnpack)  # `options` now owns it.
    return options


def _create_buffers(
    resources: ExitStack, tensors: list[c_void_p]
) -> tuple[list[NDArray[Any]], Any]:
    """Return an array per tensor, and a C array of tensor buffers that share their memory."""
    arrays, buffers = [], []
    for tensor_type in map(_get_tensor_type, tensors):
        shape = tuple(tensor_type.dimensions[: tensor_type.flags & _RANK_MASK])
        if tensor_type.element_type not in _DTYPES or min(shape, default=0) < 1:
            raise LiteRtError(f"unsupported tensor: type {tensor_type.element_type}, shape {shape}")
        dtype = np.dtype(_DTYPES[tensor_type.element_type])
        size = math.prod(shape) * dtype.itemsize
        memory = np.zeros(size + _BUFFER_ALIGNMENT + _BUFFER_PADDING, np.uint8)
        memory = memory[-memory.ctypes.data % _BUFFER_ALIGNMENT :][:size]
        arrays.append(memory.view(dtype).reshape(shape))
        arguments = (byref(tensor_type), memory.ctypes, size, None)
        buffers.append(
            _create_handle(resources, "TensorBuffer", *arguments, source="FromHostMemory")
        )
    return arrays, (c_void_p * len(buffers))(*buffers)


def _get_output_order(signature: c_void_p, output_count: int) -> list[int]:
    """Return the signature's output indices in Keras' order: output_2 precedes output_10."""
    names = [
        _get_value(c_char_p, "GetSignatureOutputName", signature, index).value
        for index in range(output_count)
    ]
    return sorted(range(output_count), key=lambda index: (len(names[index]), names[index]))
