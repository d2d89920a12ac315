"""The training loop: a single network learns ROI attributes, mass locations and breast density."""

import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from mammoview.models.dinov2 import crops
from mammoview.models.dinov2.network import HIDDEN_SIZE, OUTPUT_LAYERS, PatchEmbedding
from mammoview.values import Array
from training.batches import Batch, BatchSampler
from training.dataset import MassImage
from training.examples import OUTPUT_NAMES
from training.lora import LoraNetwork

_TOKEN_WIDTH = len(OUTPUT_LAYERS) * HIDDEN_SIZE
_TOKEN_KEEP_FRACTION = 0.8
"""The fraction of a crop's tokens that is used. Token dropout is faster and regularizes."""
_BREAST_TOKEN_COUNT = 256
_LEARNING_RATE = 1e-3
_LOSS_WEIGHTS = {"mass": 3.0, "calcification": 1.5, "malignant": 2.5, "category-5": 1.0, "size": 1.0}
_DEFAULT_LOSS_WEIGHT = 0.5
_HEAD_GAIN = 0.25
"""Scales the heads' inputs, so that they are stable at the adapters' learning rate."""


class Tuner(nn.Module):
    """The LoRA network with its ROI, mass and density heads."""

    def __init__(self, weights_path: Path, rng: Generator) -> None:
        super().__init__()
        self._embedding, self._rng = PatchEmbedding(weights_path), rng
        self.network = LoraNetwork(weights_path)
        pooled_width = sum(len(spec.pooling_sigmas_mm) for spec in crops.CROP_SPECS) * _TOKEN_WIDTH
        self.roi_head = nn.Linear(pooled_width, len(OUTPUT_NAMES))
        self.mass_head = nn.Linear(_TOKEN_WIDTH, 1)
        self.density_head = nn.Linear(_TOKEN_WIDTH, 1)
        self._loss_weights = torch.tensor(
            [_LOSS_WEIGHTS.get(name, _DEFAULT_LOSS_WEIGHT) for name in OUTPUT_NAMES]
        )

    def compute_losses(self, batch: Batch, sampler: BatchSampler) -> Tensor:
        """Return a loss for each of `OUTPUT_NAMES`, the mass map and density, and update `sampler`'s
        logits.
        """
        crop_inputs = [self._sample_crop_tokens(batch, i) for i in range(len(crops.CROP_SPECS))]
        patch_indices = [
            self._sample_breast_patches(breast.coverage, breast.mass_targets) for breast in batch.breasts
        ]
        breasts = [
            self._embed_patches(example.pixels, indices)
            for example, indices in zip(batch.breasts, patch_indices, strict=True)
        ]
        *roi_tokens, breast_tokens = self.network(
            [*(tokens for tokens, _ in crop_inputs), torch.from_numpy(np.array(breasts))]
        )
        pooled = [
            (pooling_weights @ tokens).flatten(1)
            for (_, pooling_weights), tokens in zip(crop_inputs, roi_tokens, strict=True)
        ]
        outputs = self.roi_head(_HEAD_GAIN * functional.dropout(torch.cat(pooled, dim=1), 0.1))
        return torch.cat(
            [
                self._compute_roi_losses(batch, outputs),
                self._compute_breast_losses(batch, patch_indices, breast_tokens, sampler),
            ]
        )

    def export_tensors(self) -> dict[str, Array]:
        """Return the adapter's matrices, and each head as weights for `apply_linear`."""
        heads = {"spot": self.roi_head, "mass": self.mass_head, "density": self.density_head}
        return self.network.export_adapter() | {
            f"head.{name}": torch.vstack([_HEAD_GAIN * head.weight.T, head.bias]).detach().numpy().copy()
            for name, head in heads.items()
        }

    def _embed_patches(self, image: Array, patch_indices: Array) -> Array:
        pixels, offsets = self._embedding.prepare_inputs(image, patch_indices)
        return pixels @ self._embedding.projection + offsets

    def _sample_crop_tokens(self, batch: Batch, crop_index: int) -> tuple[Tensor, Tensor]:
        """Return randomly selected, embedded patches of a crop of each ROI, and their pooling weights."""
        spec = crops.CROP_SPECS[crop_index]
        disc = np.flatnonzero(spec.disc_mask)
        priorities = self._rng.random((len(batch.rois), len(disc))) + 0.5 * spec.pooling_weights[0]
        selected = np.argsort(-priorities, axis=1)[:, : round(_TOKEN_KEEP_FRACTION * len(disc))]
        tokens = [
            self._embed_patches(roi.crops[crop_index], disc[indices])
            for roi, indices in zip(batch.rois, selected, strict=True)
        ]
        pooling_weights = spec.pooling_weights[:, selected].swapaxes(0, 1)
        return torch.from_numpy(np.array(tokens)), torch.from_numpy(
            pooling_weights / pooling_weights.sum(axis=2, keepdims=True)
        )

    def _sample_breast_patches(self, coverage: Array, mass_targets: Array) -> Array:
        """Return a fixed number of patch indices, for the compiled shapes: mass first, background last."""
        priorities = self._rng.random(coverage.shape) + 2 * (coverage > 0.3) + (mass_targets != 0)
        return np.resize(np.argsort(-priorities.ravel())[:_BREAST_TOKEN_COUNT], _BREAST_TOKEN_COUNT)

    def _compute_roi_losses(self, batch: Batch, outputs: Tensor) -> Tensor:
        targets = torch.from_numpy(np.array([roi.targets for roi in batch.rois]))
        is_labeled, targets = targets.isfinite(), targets.nan_to_num()
        classification_losses = functional.binary_cross_entropy_with_logits(
            outputs[:, :-1], 0.02 + 0.96 * targets[:, :-1], reduction="none"
        )
        losses = torch.cat([classification_losses, 2 * (outputs[:, -1:] - targets[:, -1:]) ** 2], dim=1)
        return self._loss_weights * (losses * is_labeled).sum(dim=0) / is_labeled.sum(dim=0).clamp(min=1)

    def _compute_breast_losses(
        self, batch: Batch, patch_indices: list[Array], tokens: Tensor, sampler: BatchSampler
    ) -> Tensor:
        def gather_patches(patch_maps: list[Array]) -> Tensor:
            return torch.from_numpy(
                np.array(
                    [
                        patch_map.ravel()[indices]
                        for patch_map, indices in zip(patch_maps, patch_indices, strict=True)
                    ]
                )
            )

        mass_targets = gather_patches([breast.mass_targets for breast in batch.breasts])
        coverage = gather_patches([breast.coverage for breast in batch.breasts]) ** 4
        logits = self.mass_head(_HEAD_GAIN * tokens)[..., 0]
        positive_loss = (functional.softplus(-logits) * (mass_targets == 1)).sum(dim=1) / (
            mass_targets == 1
        ).sum(dim=1).clamp(min=1)
        # A soft maximum, since the mass must outscore the highest-scoring normal patch.
        negative_loss = functional.softplus(logits.masked_fill(mass_targets != 0, -30).logsumexp(dim=1) - 1.5)
        mean = (coverage[..., None] * tokens).sum(dim=1) / coverage.sum(dim=1, keepdim=True)
        density = torch.tensor([image.density - 1.3 for image in batch.breast_images])
        density_errors = self.density_head(_HEAD_GAIN * mean)[:, 0] - density
        for image, breast, indices, patch_logits in zip(
            batch.breast_images, batch.breasts, patch_indices, logits.detach(), strict=True
        ):
            logit_map = np.full(breast.coverage.shape, patch_logits.median().item(), np.float32)
            logit_map.flat[indices] = patch_logits.numpy()
            coordinates = breast.candidate_coordinates[None].astype(np.float32)
            candidate_logits = cv2.remap(
                logit_map, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
            sampler.update_logits(image, candidate_logits[0])
        return torch.stack(
            [0.6 * (positive_loss + negative_loss).mean(), 0.5 * density_errors.square().mean()]
        )


def tune_network(
    images: Sequence[MassImage], weights_path: Path, *, steps: int, seed: int
) -> dict[str, Array]:
    """Train for `steps` steps from the pretrained weights, and return `Tuner.export_tensors`."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    sampler, tuner = BatchSampler(images, rng), Tuner(weights_path, rng)
    for block in tuner.network.blocks:
        block.compile(dynamic=False)
    optimizer = torch.optim.AdamW(tuner.parameters(), _LEARNING_RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, steps, pct_start=0.1)
    start_time, recent_losses = time.perf_counter(), []
    for step in range(1, steps + 1):
        losses = tuner.compute_losses(sampler.sample_batch(), sampler)
        losses.sum().backward()
        nn.utils.clip_grad_norm_(tuner.parameters(), 3.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        recent_losses.append(losses.detach().numpy())
        if step % 50 == 0:
            means = dict(
                zip((*OUTPUT_NAMES, "map", "density"), np.mean(recent_losses, axis=0).tolist(), strict=True)
            )
            summary = "  ".join(f"{name} {means[name]:.3f}" for name in (*_LOSS_WEIGHTS, "map", "density"))
            print(f"step {step}  {time.perf_counter() - start_time:.0f} s  {summary}", flush=True)
            recent_losses.clear()
    return tuner.export_tensors()
