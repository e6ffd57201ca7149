"""A .tflite network as a PyTorch function, so that one file serves both CPUs and GPUs."""

from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema

from trapline.models.torch_operators import MATRIX_OPERATORS, OPERATORS, Node, apply_operator

_OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items()}
_TYPE_NAMES = {code: name.lower() for name, code in vars(schema.TensorType).items()}
_OMITTED_INPUT = -1


class TorchGraph:
    """Maps a uint8 batch of images to the network's outputs, in float32.

    Quantized weights are dequantized. Raises NotImplementedError for an unsupported operator.
    """

    def __init__(self, flatbuffer: bytes, device: str, compute_dtype: Any) -> None:
        model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
        graph = model.subgraphs[0]
        (self._input_index,) = graph.inputs.tolist()
        # The converter numbers the outputs' names in order, but may list them in another.
        self._output_indices = sorted(graph.outputs.tolist(), key=lambda i: graph.tensors[i].name)
        self.input_shape = tuple(_get_shape(graph.tensors[self._input_index])[1:])
        self.output_shapes = [tuple(_get_shape(graph.tensors[i])[1:]) for i in self._output_indices]
        self._nodes = [_read_node(model, operator, compute_dtype) for operator in graph.operators]
        self._constants: list[dict[int, Any]] = []
        for node in self._nodes:
            dtype = compute_dtype if node.operator_name in MATRIX_OPERATORS else torch.float32
            constants: dict[int, Any] = {_OMITTED_INPUT: None}
            for index in set(node.input_indices) - {_OMITTED_INPUT}:
                tensor = graph.tensors[index]
                if (data := model.buffers[tensor.buffer].data) is not None and len(data):
                    constants[index] = _read_constant(tensor, data, device, dtype)
            self._constants.append(constants)
        self._last_readers = {
            index: position
            for position, node in enumerate(self._nodes)
            for index in node.input_indices
            if index not in self._output_indices
        }

    def __call__(self, images: Any) -> list[Any]:
        # The file is converted for a batch of one, which vmap extends to any size.
        with torch.no_grad():
            return [output[:, 0] for output in torch.vmap(self._run_single)(images[:, None])]

    def _run_single(self, image: Any) -> list[Any]:
        values = {self._input_index: image}
        for position, (node, constants) in enumerate(
            zip(self._nodes, self._constants, strict=True)
        ):
            inputs = [constants[i] if i in constants else values[i] for i in node.input_indices]
            values[node.output_index] = apply_operator(node, inputs)
            for index in node.input_indices:
                if self._last_readers.get(index) == position:
                    values.pop(index, None)
        return [values[index].float() for index in self._output_indices]


def _get_shape(tensor: Any) -> list[int]:
    return [] if tensor.shape is None else list(map(int, tensor.shape))


def _read_node(model: Any, operator: Any, compute_dtype: Any) -> Node:
    code = model.operatorCodes[operator.opcodeIndex]
    name = _OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
    output_index = int(operator.outputs[0])
    output = model.subgraphs[0].tensors[output_index]
    if name not in OPERATORS or output.type != schema.TensorType.FLOAT32:
        raise NotImplementedError(f"operator {name} with {_TYPE_NAMES[output.type]} output")
    input_indices = operator.inputs.tolist()
    output_shape = _get_shape(output)
    return Node(
        name, operator.builtinOptions, input_indices, output_index, output_shape, compute_dtype
    )


def _read_constant(tensor: Any, data: Any, device: str, dtype: Any) -> Any:
    array = np.frombuffer(data, _TYPE_NAMES[tensor.type]).reshape(_get_shape(tensor))
    if array.dtype in (np.int32, np.int64):
        return array.tolist()
    values = torch.tensor(array, device=device).float()
    if array.dtype == np.int8:  # Dynamic-range quantization is symmetric: it has no zero point.
        scale_shape = [1] * array.ndim
        scale_shape[tensor.quantization.quantizedDimension] = -1
        values *= torch.tensor(tensor.quantization.scale, device=device).reshape(scale_shape)
    return values.to(dtype)
