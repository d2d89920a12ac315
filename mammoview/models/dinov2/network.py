"""DINOv2-small (Oquab et al. 2023) with low-rank adapters, run through ONNX Runtime.

Only the first blocks are run: on mammograms the middle of the network describes tissue better than its end.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors import SafetensorError, safe_open

from mammoview.atomic_files import write_atomically
from mammoview.errors import WeightsError
from mammoview.models import weights
from mammoview.models.dinov2.crops import PATCH_SIZE, split_patches
from mammoview.parallel import get_thread_limit
from mammoview.values import Array

HIDDEN_SIZE = 384
OUTPUT_LAYERS = (6, 8)
"""The blocks, counted from 1, whose output is returned."""

_MAX_THREAD_COUNT = 8
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


class PatchEmbedding:
    """Converts an image to the input tokens of the first block."""

    def __init__(self, path: Path) -> None:
        with _open_weights(path) as tensors:
            kernel, bias, positions, class_token = (
                tensors.get_tensor(f"embeddings.{name}")
                for name in (
                    "patch_embeddings.projection.weight",
                    "patch_embeddings.projection.bias",
                    "position_embeddings",
                    "cls_token",
                )
            )
        # The three channels of a grayscale image are equal, so they and their scaling fold into a matrix.
        kernel = kernel / _IMAGENET_DEVIATION
        self.projection = np.ascontiguousarray(kernel.sum(axis=1).reshape(HIDDEN_SIZE, -1).T)
        self._class_token = class_token[0] + positions[0, :1]
        offsets = positions[0, 1:] + bias - (kernel * _IMAGENET_MEAN).sum(axis=(1, 2, 3))
        side = int(len(offsets) ** 0.5)
        # OpenCV resizes at most 128 channels at once.
        channel_groups = [
            group.copy() for group in np.split(offsets.reshape(side, side, HIDDEN_SIZE), 3, axis=2)
        ]

        @lru_cache(maxsize=8)
        def resize_positions(rows: int, columns: int) -> Array:
            grids = [
                cv2.resize(group, (columns, rows), interpolation=cv2.INTER_CUBIC) for group in channel_groups
            ]
            return np.concatenate(grids, axis=2).reshape(-1, HIDDEN_SIZE)

        self._resize_positions = resize_positions

    def prepare_inputs(self, image: Array, patch_indices: Array) -> tuple[Array, Array]:
        """Return the pixels and offsets of the class token and of each of `patch_indices`.

        The tokens are `pixels @ projection + offsets`.
        """
        positions = self._resize_positions(image.shape[0] // PATCH_SIZE, image.shape[1] // PATCH_SIZE)[
            patch_indices
        ]
        pixels = np.pad(split_patches(image)[patch_indices].astype(np.float32), ((1, 0), (0, 0)))
        return pixels, np.vstack([self._class_token, positions])


class Network:
    """The tuned network as an ONNX Runtime session."""

    def __init__(self, path: Path, adapter: Mapping[str, Array], *, quantized: bool = True) -> None:
        """Load the weights at `path`, adding NAME.up @ NAME.down of `adapter` to each matrix NAME."""
        self._embedding = PatchEmbedding(path)
        self._session = _load_session(path, self._embedding.projection, adapter, quantized)

    def compute_tokens(self, image: Array, patch_indices: Array) -> Array:
        """Return (patches, layers x HIDDEN_SIZE) for a grayscale `image` from 0 to 1, in whole patches.

        Only `patch_indices`, in row-major order, enter the network. Each layer's token has mean 0 and
        variance 1.
        There is no batching, because dynamic quantization would make the images of a batch affect each other.
        """
        pixels, offsets = self._embedding.prepare_inputs(image, patch_indices)
        outputs = self._session.run(None, {"pixels": pixels[None], "offsets": offsets[None]})
        return np.hstack([output[0, 1:] for output in outputs])


def multiply_matrices(left: Array, right: Array) -> Array:
    """Return `left @ right` through OpenCV, since NumPy's BLAS threads would compete with the network's."""
    return cv2.gemm(left, right, 1, None, 0)


@contextmanager
def _open_weights(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as tensors:
            yield tensors
    except (SafetensorError, OSError) as error:
        raise WeightsError(f"{path} is damaged. Delete it and fetch it again: {error}") from error


def _load_session(path: Path, projection: Array, adapter: Mapping[str, Array], quantized: bool) -> Any:
    """Return a session for the graph, which is cached because importing onnx holds the GIL for 0.4 s."""
    cache_path = weights.get_cache_directory() / f"graph-{_compute_graph_digest(adapter, quantized)}.onnx"
    # A missing or damaged graph is rebuilt. ONNX Runtime's errors share no narrower class.
    with suppress(Exception):
        return _create_session(cache_path.read_bytes())
    from mammoview.models.dinov2.graph import build_graph

    with _open_weights(path) as tensors:

        def get_tuned_tensor(name: str) -> Array:
            if f"{name}.up" not in adapter:
                return tensors.get_tensor(name)
            up, down = (adapter[f"{name}.{factor}"].astype(np.float64) for factor in ("up", "down"))
            return tensors.get_tensor(name) + multiply_matrices(up, down).astype(np.float32)

        model = build_graph(get_tuned_tensor, projection, OUTPUT_LAYERS, quantized=quantized)
    with suppress(OSError):
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cache_path, model)
    return _create_session(model)


def _compute_graph_digest(adapter: Mapping[str, Array], quantized: bool) -> str:
    """Return a hash of the graph's inputs, including the code that builds it."""
    module_spec = find_spec(f"{__package__}.graph")
    assert module_spec and module_spec.origin
    digest = hashlib.sha256(Path(module_spec.origin).read_bytes() + bytes([*OUTPUT_LAYERS, quantized]))
    for name in sorted(adapter):
        if name.endswith((".up", ".down")):
            digest.update(adapter[name].tobytes())
    return digest.hexdigest()[:16]


def _create_session(model: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(get_thread_limit(), _MAX_THREAD_COUNT)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
