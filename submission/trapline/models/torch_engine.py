"""The PyTorch backend: float16 CUDA graphs on a GPU, fed with batches that span threads."""

import threading
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from trapline.arrays import Floats, Pixels
from trapline.models.torch_graph import TorchGraph
from trapline.system.console import log
from trapline_schema.errors import TraplineError

_GPU_BATCH_SIZE = 32
# About the error of int8 inference on a CPU.
_MAX_RELATIVE_ERROR = 0.05
# A CUDA graph cannot be captured while another thread allocates or launches kernels.
_DEVICE_LOCK = threading.Lock()


class _CudaGraph:
    """Replays all of a network's kernels in one launch, on a batch of fixed size.

    Launching them one by one takes longer than running them, and holds the GIL.
    """

    def __init__(self, graph: TorchGraph) -> None:
        self._graph = graph  # It owns the weights that the captured kernels read.
        shape = (_GPU_BATCH_SIZE, *graph.input_shape)
        self._host_images = torch.zeros(shape, dtype=torch.uint8, pin_memory=True)
        self._device_images = self._host_images.cuda()
        graph(self._device_images)  # cuDNN and cuBLAS initialize on first use, not in a capture.
        self._captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._captured):
            self._outputs = graph(self._device_images)

    def run_batch(self, images: list[Pixels]) -> list[Floats]:
        np.stack(images, out=self._host_images.numpy()[: len(images)])
        self._device_images.copy_(self._host_images, non_blocking=True)
        self._captured.replay()
        finished = torch.cuda.Event(blocking=True)  # Other waits spin on a core that could decode.
        finished.record()
        finished.synchronize()
        return [output[: len(images)].cpu().numpy() for output in self._outputs]


class TorchEngine:
    """Runs a .tflite file on PyTorch, on the GPU if `use_gpu` and otherwise on the CPU.

    Images wait in one queue, and whichever thread holds the device runs the next batch for all.
    So batches fill up whenever the device is the bottleneck, while each thread holds few images.
    """

    batch_size = 12

    def __init__(self, path: Path, use_gpu: bool) -> None:
        self._path = path
        self._use_gpu = use_gpu
        self._queue: deque[tuple[Pixels, list[list[Floats]]]] = deque()
        with _DEVICE_LOCK:
            self._load_graph(torch.float16 if use_gpu else torch.float32)
            if use_gpu:
                self._verify_against_cpu()

    def _verify_against_cpu(self) -> None:
        """Use float16 only if it reproduces the CPU's outputs. Raise if float32 does not either."""
        height, width, _ = self._graph.input_shape
        blocks = np.random.default_rng(0).integers(0, 256, (2, 6, 8, 3), np.uint8)
        images = [np.asarray(Image.fromarray(block).resize((width, height))) for block in blocks]
        cpu_graph = TorchGraph(self._path.read_bytes(), "cpu", torch.float32)
        expected = _run_on_cpu(cpu_graph, images)
        if not _are_close(self._run_batch(images), expected):
            log.info("%s is inaccurate in float16; using float32.", self._path.name)
            self._load_graph(torch.float32)
            if not _are_close(self._run_batch(images), expected):
                raise TraplineError(f"{self._path.name} gives other outputs than on the CPU")

    def _load_graph(self, dtype: Any) -> None:
        self._dtype = dtype
        self._graph = TorchGraph(self._path.read_bytes(), "cuda" if self._use_gpu else "cpu", dtype)
        self._cuda_graph = _CudaGraph(self._graph) if self._use_gpu else None
        self.shapes = self._graph.output_shapes
        device_name = "GPU" if self._use_gpu else "CPU"
        self.name = f"PyTorch on the {device_name}, {str(dtype).removeprefix('torch.')}"

    def __call__(self, images: Pixels) -> list[Floats]:
        results: list[list[Floats]] = []
        self._queue.extend([(image, results) for image in images])
        while len(results) < len(images):
            with _DEVICE_LOCK:
                if len(results) < len(images):
                    self._run_next_batch()
        return [np.stack(rows) for rows in zip(*results, strict=True)]

    def _run_next_batch(self) -> None:
        # The requests leave the queue last, so after an error every waiting thread gets it too.
        requests = [self._queue[i] for i in range(min(len(self._queue), _GPU_BATCH_SIZE))]
        images = [image for image, _ in requests]
        outputs = self._run_batch(images)
        if self._dtype == torch.float16 and not all(np.isfinite(rows).all() for rows in outputs):
            log.warning("%s overflows in float16; continuing in float32.", self._path.name)
            self._load_graph(torch.float32)
            outputs = self._run_batch(images)
        for index, (_, results) in enumerate(requests):
            results.append([rows[index] for rows in outputs])
            self._queue.popleft()

    def _run_batch(self, images: list[Pixels]) -> list[Floats]:
        if self._cuda_graph:
            return self._cuda_graph.run_batch(images)
        return _run_on_cpu(self._graph, images)


def _run_on_cpu(graph: TorchGraph, images: list[Pixels]) -> list[Floats]:
    return [output.numpy() for output in graph(torch.from_numpy(np.stack(images)))]


def _are_close(actual_outputs: list[Floats], expected_outputs: list[Floats]) -> bool:
    """False if any output is NaN or infinite."""
    return all(
        np.linalg.norm(actual - expected) <= _MAX_RELATIVE_ERROR * np.linalg.norm(expected)
        for actual, expected in zip(actual_outputs, expected_outputs, strict=True)
    )
