"""The transformer blocks of DINOv2-small as an ONNX graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mammoview.values import Array

_WIDTH, _HEAD_COUNT = 384, 6
# Processors without VNNI add two products in 16 bits. 2 * 255 * 63 fits, so nothing can saturate.
_MAX_QUANTIZED_WEIGHT = 63


def build_graph(
    get_tensor: Callable[[str], Array], projection: Array, layers: tuple[int, ...], *, quantized: bool
) -> bytes:
    """Return a serialized ONNX model from `pixels` and `offsets` to the normalized outputs of `layers`.

    `layers` counts blocks from 1. The patch `projection` is in the graph because BLAS rounds differently on
    one
    thread and on several. Quantization would magnify that, so a library's workers and the window would
    compute
    different features for the same ROI.
    """
    return _GraphBuilder(get_tensor, quantized).build_model(projection, layers)


class _GraphBuilder:
    """Accumulates ONNX nodes. Each `_add_` method returns the name of its output."""

    def __init__(self, get_tensor: Callable[[str], Array], quantized: bool) -> None:
        self._get_tensor, self._quantized = get_tensor, quantized
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def build_model(self, projection: Array, layers: tuple[int, ...]) -> bytes:
        """Return the serialized model that `build_graph` describes."""
        tokens, outputs = self._add_node("Add", self._add_node("MatMul", "pixels", projection), "offsets"), []
        normalized = self._add_layer_norm(tokens)
        for block in range(max(layers)):
            tokens = self._add_block(f"encoder.layer.{block}.", tokens, normalized)
            normalized = self._add_layer_norm(tokens)
            if block + 1 in layers:
                outputs.append(normalized)
        pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, "count", len(projection)])
        offsets, *output_infos = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "count", _WIDTH])
            for name in ("offsets", *outputs)
        )
        graph = helper.make_graph(self._nodes, "dinov2", [pixels, offsets], output_infos, self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=operators, ir_version=8).SerializeToString())

    def _add_block(self, prefix: str, tokens: str, normalized: str) -> str:
        """Add a transformer block, with layer norm and layer scale folded into the adjacent linear layers."""

        def get_block_tensor(name: str) -> Array:
            return self._get_tensor(prefix + name)

        def add_normalized_linear(source: str, norm: str, layer: str) -> str:
            matrix = get_block_tensor(f"{layer}.weight")
            bias = get_block_tensor(f"{layer}.bias") + (matrix * get_block_tensor(f"{norm}.bias")).sum(axis=1)
            return self._add_linear(source, matrix * get_block_tensor(f"{norm}.weight"), bias)

        def add_residual(target: str, source: str, layer: str, scale: str) -> str:
            gain = get_block_tensor(f"{scale}.lambda1")
            update = self._add_linear(
                source,
                get_block_tensor(f"{layer}.weight") * gain[:, None],
                get_block_tensor(f"{layer}.bias") * gain,
            )
            return self._add_node("Add", target, update)

        projections = [
            add_normalized_linear(normalized, "norm1", f"attention.attention.{name}")
            for name in ("query", "key", "value")
        ]
        attended = self._add_node(
            "MultiHeadAttention", *projections, domain="com.microsoft", num_heads=_HEAD_COUNT
        )
        tokens = add_residual(tokens, attended, "attention.output.dense", "layer_scale1")
        hidden = self._add_node(
            "Gelu",
            add_normalized_linear(self._add_layer_norm(tokens), "norm2", "mlp.fc1"),
            domain="com.microsoft",
        )
        return add_residual(tokens, hidden, "mlp.fc2", "layer_scale2")

    def _add_layer_norm(self, source: str) -> str:
        return self._add_node("LayerNormalization", source, np.ones(_WIDTH, np.float32), epsilon=1e-6)

    def _add_linear(self, source: str, matrix: Array, bias: Array) -> str:
        if not self._quantized:
            return self._add_node("Add", self._add_node("MatMul", source, matrix.T), bias)
        scales = np.abs(matrix).max(axis=1) / _MAX_QUANTIZED_WEIGHT + np.float32(1e-12)
        quantized_matrix = np.rint(matrix / scales[:, None]).astype(np.int8).T
        zeros = np.zeros(len(scales), np.int8)
        return self._add_node(
            "DynamicQuantizeMatMul", source, quantized_matrix, scales, zeros, bias, domain="com.microsoft"
        )

    def _add_node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        name = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _add_constant(self, array: Array) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name
