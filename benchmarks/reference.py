"""Compare the ONNX network, without its adapter, with the `transformers` implementation.

Run: python -m benchmarks.reference
"""

from functools import cache

import numpy as np

from mammoview.models import weights
from mammoview.models.dinov2.network import OUTPUT_LAYERS, Network
from mammoview.sources.synthetic import generate_image


@cache
def load_reference_model():
    from transformers import Dinov2Model

    return Dinov2Model.from_pretrained(weights.MODEL_REPOSITORY, revision=weights.MODEL_REVISION).eval()


def compute_reference_layers(image):
    """Return each block's patch tokens for a grayscale image from 0 to 1."""
    import torch

    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
    with torch.inference_mode():
        output = load_reference_model()(
            torch.from_numpy((image - mean) / deviation)[None], output_hidden_states=True
        )
    return [layer[0, 1:].numpy() for layer in output.hidden_states]


def main():
    weights.download_weights()
    images = [generate_image(seed).mammogram.pixels.astype(np.float32) / 255 for seed in range(5)]
    crops = [
        image[400 : 400 + rows, 100 : 100 + columns]
        for image in images
        for rows, columns in ((224, 224), (518, 364))
    ]
    expected = []
    for crop in crops:
        layers = compute_reference_layers(crop)
        scaled = [
            (layers[n] - layers[n].mean(1, keepdims=True)) / layers[n].std(1, keepdims=True)
            for n in OUTPUT_LAYERS
        ]
        expected.append(np.hstack(scaled))
    for quantized in (False, True):
        network = Network(weights.find_weights(), {}, quantized=quantized)
        actual_tokens, expected_tokens = (
            np.vstack([network.compute_tokens(crop, slice(None)) for crop in crops]),
            np.vstack(expected),
        )
        cosines = (
            (actual_tokens * expected_tokens).sum(1)
            / np.linalg.norm(actual_tokens, axis=1)
            / np.linalg.norm(expected_tokens, axis=1)
        )
        print(
            f"{'quantized' if quantized else 'float'}: cosine of {len(cosines)} tokens, "
            f"mean {cosines.mean():.6f}, min {cosines.min():.6f}"
        )


if __name__ == "__main__":
    main()
