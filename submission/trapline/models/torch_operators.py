"""LiteRT's built-in operators as PyTorch functions, by their names in its schema.

Each takes a `Node` and the operator's inputs, in LiteRT's NHWC layout. Floating-point constants are
tensors, and integer constants (axes, shapes, paddings) are Python lists or scalars. Convolutions
and matrix products run in `Node.compute_dtype`; reductions always run in float32.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

_SAME_PADDING = 0
# LiteRT's ActivationFunctionType.
_FUSED_ACTIVATIONS: dict[int, Callable[[Any], Any]] = {
    0: lambda x: x,
    1: torch.relu,
    2: lambda x: x.clamp(-1, 1),
    3: lambda x: x.clamp(0, 6),
    4: torch.tanh,
}


class Node(NamedTuple):
    """One operator of a graph. `options` is its builtin options table, or None."""

    operator_name: str
    options: Any
    input_indices: list[int]
    output_index: int
    output_shape: list[int]
    compute_dtype: Any


def apply_operator(node: Node, inputs: list[Any]) -> Any:
    activation = _FUSED_ACTIVATIONS[getattr(node.options, "fusedActivationFunction", 0)]
    return activation(OPERATORS[node.operator_name](node, *inputs))


def _get_paddings(node: Node, x: Any, kernel_size: list[int]) -> list[int]:
    """Return the left, right, top and bottom padding of an NHWC input."""
    paddings = []
    for axis, stride in ((2, node.options.strideW), (1, node.options.strideH)):
        covered = (node.output_shape[axis] - 1) * stride + kernel_size[axis - 1]
        total = max(covered - x.shape[axis], 0) if node.options.padding == _SAME_PADDING else 0
        paddings += [total // 2, total - total // 2]
    return paddings


def _apply_convolution(node: Node, x: Any, kernel_oihw: Any, bias: Any) -> Any:
    options, dtype = node.options, node.compute_dtype
    dilation = [options.dilationHFactor, options.dilationWFactor]
    kernel_size = [(kernel_oihw.shape[2 + axis] - 1) * dilation[axis] + 1 for axis in range(2)]
    left, right, top, bottom = _get_paddings(node, x, kernel_size)
    x = x.to(dtype)
    if (left, top) != (right, bottom):  # conv2d pads only symmetrically.
        x = functional.pad(x, [0, 0, 0, right - left, 0, bottom - top])
    return functional.conv2d(
        x.permute(0, 3, 1, 2),
        kernel_oihw.to(dtype),
        None if bias is None else bias.to(dtype),
        [options.strideH, options.strideW],
        [top, left],
        dilation,
        x.shape[3] // kernel_oihw.shape[1],
    ).permute(0, 2, 3, 1)


def _apply_pooling(node: Node, x: Any, pool_function: Any, fill_value: float) -> Any:
    kernel_size = [node.options.filterHeight, node.options.filterWidth]
    if any(paddings := _get_paddings(node, x, kernel_size)):
        x = functional.pad(x, [0, 0, *paddings], value=fill_value)
    strides = [node.options.strideH, node.options.strideW]
    return pool_function(x.permute(0, 3, 1, 2), kernel_size, strides).permute(0, 2, 3, 1)


def _apply_average_pooling(node: Node, x: Any) -> Any:
    """LiteRT leaves the padding out of the mean."""
    means = _apply_pooling(node, x, functional.avg_pool2d, 0)
    if node.options.padding != _SAME_PADDING:
        return means
    return means / _apply_pooling(node, torch.ones_like(x[..., :1]), functional.avg_pool2d, 0)


def _apply_dense(node: Node, x: Any, kernel: Any, bias: Any = None) -> Any:
    dtype = node.compute_dtype
    rows = x.reshape(-1, kernel.shape[1]).to(dtype)
    outputs = functional.linear(rows, kernel.to(dtype), None if bias is None else bias.to(dtype))
    return outputs.reshape(node.output_shape)


def _apply_matmul(node: Node, x: Any, y: Any) -> Any:
    x = x.transpose(-1, -2) if node.options.adjX else x
    y = y.transpose(-1, -2) if node.options.adjY else y
    return x.to(node.compute_dtype) @ y.to(node.compute_dtype)


def _slice_strided(node: Node, x: Any, begins: list[int], ends: list[int], steps: list[int]) -> Any:
    options = node.options
    index: list[Any] = []
    for axis, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        if options.ellipsisMask >> axis & 1:
            index.append(...)
        elif options.newAxisMask >> axis & 1:
            index.append(None)
        elif options.shrinkAxisMask >> axis & 1:
            index.append(begin)
        else:
            start = None if options.beginMask >> axis & 1 else begin
            index.append(slice(start, None if options.endMask >> axis & 1 else end, step))
    return x[tuple(index)]


def _apply_padding(_: Node, x: Any, paddings: list[list[int]]) -> Any:
    return functional.pad(x, [size for pair in reversed(paddings) for size in pair])


def _define_reduction(function: Any) -> Callable[..., Any]:
    return lambda node, x, axes: function(x.float(), axes, keepdim=node.options.keepDims)


def _define_elementwise(function: Any) -> Callable[..., Any]:
    return lambda _, *inputs: function(*inputs)


OPERATORS: dict[str, Callable[..., Any]] = {
    "ADD": _define_elementwise(torch.add),
    "AVERAGE_POOL_2D": _apply_average_pooling,
    "BATCH_MATMUL": _apply_matmul,
    "CAST": lambda _, x: x.float(),
    "CONCATENATION": lambda node, *inputs: torch.cat(inputs, node.options.axis),
    "CONV_2D": lambda node, x, kernel, bias: _apply_convolution(
        node, x, kernel.permute(0, 3, 1, 2), bias
    ),
    "DEPTHWISE_CONV_2D": lambda node, x, kernel, bias: _apply_convolution(
        node, x, kernel.permute(3, 0, 1, 2), bias
    ),
    "DIV": _define_elementwise(torch.div),
    "EXP": lambda _, x: x.float().exp(),
    "FULLY_CONNECTED": _apply_dense,
    "GELU": lambda node, x: functional.gelu(
        x, approximate="tanh" if node.options and node.options.approximate else "none"
    ),
    "HARD_SWISH": _define_elementwise(functional.hardswish),
    "LOGISTIC": lambda _, x: x.float().sigmoid(),
    "MAXIMUM": _define_elementwise(torch.maximum),
    "MAX_POOL_2D": lambda node, x: _apply_pooling(node, x, functional.max_pool2d, -math.inf),
    "MEAN": _define_reduction(torch.mean),
    "MINIMUM": _define_elementwise(torch.minimum),
    "MUL": _define_elementwise(torch.mul),
    "NEG": _define_elementwise(torch.neg),
    "PAD": _apply_padding,
    "REDUCE_MAX": _define_reduction(torch.amax),
    "RELU": _define_elementwise(torch.relu),
    "RELU6": _define_elementwise(functional.relu6),
    "RESHAPE": lambda node, x, *_: x.reshape(node.output_shape),
    "RSQRT": lambda _, x: x.float().rsqrt(),
    "SOFTMAX": lambda node, x: (x.float() * node.options.beta).softmax(-1),
    "SQRT": _define_elementwise(torch.sqrt),
    "SQUARE": lambda _, x: x.float().square(),
    "SQUARED_DIFFERENCE": lambda _, x, y: (x.float() - y).square(),
    "STRIDED_SLICE": _slice_strided,
    "SUB": _define_elementwise(torch.sub),
    "SUM": _define_reduction(torch.sum),
    "TANH": _define_elementwise(torch.tanh),
    "TILE": lambda _, x, multiples: x.repeat(multiples),
    "TRANSPOSE": lambda _, x, axes: x.permute(axes),
}
# Their constant inputs are stored in the compute dtype, so that no batch has to convert them.
MATRIX_OPERATORS = ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
