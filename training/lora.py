"""DINOv2-small's first blocks in PyTorch, frozen, with low-rank adapters (Hu et al. 2021)."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from mammoview.models.dinov2.network import HIDDEN_SIZE, OUTPUT_LAYERS
from mammoview.values import Array

_HEAD_COUNT = 6
_RANK = 20
_MATRICES = {
    "attention": ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    "output": ("attention.output.dense",),
    "widening": ("mlp.fc1",),
    "narrowing": ("mlp.fc2",),
}
"""The pretrained matrices that each layer stacks."""

GroupShapes = tuple[tuple[int, int], ...]
"""The (image count, tokens per image) of each segment of a packed token matrix."""


class LoraLinear(nn.Module):
    """A frozen bfloat16 linear layer plus the trainable update `up @ down`."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Buffer(weight.bfloat16()), nn.Buffer(bias.bfloat16())
        self.down = nn.Parameter(torch.randn(_RANK, weight.shape[1]) / (3 * weight.shape[1]) ** 0.5)
        self.up = nn.Parameter(torch.zeros(len(weight), _RANK))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.bfloat16()
        update = functional.linear(functional.linear(tokens, self.down.bfloat16()), self.up.bfloat16())
        return functional.linear(tokens, self.weight, self.bias) + update


class TransformerBlock(nn.Module):
    """A DINOv2 block over a packed (tokens, HIDDEN_SIZE) matrix. Attention stays within each image."""

    def __init__(self, tensors: dict[str, Tensor], prefix: str) -> None:
        super().__init__()

        def stack_tensors(names: tuple[str, ...], suffix: str) -> Tensor:
            return torch.cat([tensors[f"{prefix}{name}.{suffix}"] for name in names])

        self.layers = nn.ModuleDict(
            {
                layer: LoraLinear(stack_tensors(names, "weight"), stack_tensors(names, "bias"))
                for layer, names in _MATRICES.items()
            }
        )
        self.norms = nn.Buffer(
            torch.stack(
                [tensors[f"{prefix}norm{i}.{suffix}"] for i in (1, 2) for suffix in ("weight", "bias")]
            )
        )
        self.gains = nn.Buffer(torch.stack([tensors[f"{prefix}layer_scale{i}.lambda1"] for i in (1, 2)]))

    def forward(self, tokens: Tensor, groups: GroupShapes) -> Tensor:
        projected = self.layers["attention"](
            functional.layer_norm(tokens, (HIDDEN_SIZE,), *self.norms[:2], 1e-6)
        )
        attended = []
        for segment, shape in zip(
            projected.split([count * length for count, length in groups]), groups, strict=True
        ):
            query, key, value = segment.view(*shape, 3, _HEAD_COUNT, -1).permute(2, 0, 3, 1, 4)
            attention_weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(dim=-1)
            attended.append((attention_weights @ value).transpose(1, 2).reshape(-1, HIDDEN_SIZE))
        tokens = tokens + self.gains[0] * self.layers["output"](torch.cat(attended))
        hidden = self.layers["widening"](functional.layer_norm(tokens, (HIDDEN_SIZE,), *self.norms[2:], 1e-6))
        return tokens + self.gains[1] * self.layers["narrowing"](functional.gelu(hidden))


class LoraNetwork(nn.Module):
    """The blocks up to the last of `OUTPUT_LAYERS`."""

    def __init__(self, weights_path: Path) -> None:
        super().__init__()
        tensors = load_file(weights_path)
        self.blocks = nn.ModuleList(
            TransformerBlock(tensors, f"encoder.layer.{i}.") for i in range(max(OUTPUT_LAYERS))
        )

    def forward(self, embedded: list[Tensor]) -> list[Tensor]:
        """Map each (images, 1 + patches, HIDDEN_SIZE) tensor to (images, patches, layers x HIDDEN_SIZE)."""
        groups = tuple((len(group), group.shape[1]) for group in embedded)
        tokens, outputs = torch.cat([group.flatten(0, 1) for group in embedded]), []
        for block_index, block in enumerate(self.blocks, 1):
            tokens = block(tokens, groups)
            if block_index in OUTPUT_LAYERS:
                outputs.append(functional.layer_norm(tokens, (HIDDEN_SIZE,), eps=1e-6))
        segments = torch.cat(outputs, dim=1).split([count * length for count, length in groups])
        return [segment.view(*shape, -1)[:, 1:] for segment, shape in zip(segments, groups, strict=True)]

    def export_adapter(self) -> dict[str, Array]:
        """Return float16 `.up` and `.down` for each pretrained matrix W. The tuned matrix is W + up @
        down.
        """
        tensors = {}
        for block_index, block in enumerate(self.blocks):
            for layer, names in _MATRICES.items():
                linear = block.get_submodule(f"layers.{layer}")
                for name, up in zip(names, linear.get_parameter("up").chunk(len(names)), strict=True):
                    for suffix, tensor in (("up", up), ("down", linear.get_parameter("down"))):
                        key = f"encoder.layer.{block_index}.{name}.weight.{suffix}"
                        tensors[key] = tensor.detach().numpy().astype(np.float16)
        return tensors
