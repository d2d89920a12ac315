"""python -m training CASES.csv: tune the image model and write its adapter file."""

import argparse
from pathlib import Path

from safetensors.numpy import load_file, save_file

from mammoview.models import weights
from mammoview.models.dinov2.adapter import ADAPTER_PATH
from training.dataset import read_images, read_training_patients
from training.export import write_adapter
from training.feature_extraction import extract_features
from training.scorer import fit_candidate_scorer


def main() -> None:
    """Run the training pipeline with the command-line arguments."""
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("table", type=Path, help="a table of CBIS-DDSM images with one mass each")
    parser.add_argument("--work", type=Path, default=Path("build/training"), help="for intermediate results")
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=ADAPTER_PATH)
    arguments = parser.parse_args()

    weights.download_weights()
    images = read_images(arguments.table, arguments.work)
    training_images = [image for image in images if not image.is_held_out]
    # Tuning is the slow stage, so a second run loads its checkpoint and fits only the later stages.
    checkpoint_path = arguments.work / f"tuned-{arguments.steps}-{arguments.seed}.safetensors"
    if not checkpoint_path.exists():
        from training.tuning import tune_network

        save_file(
            tune_network(
                training_images, weights.require_weights(), steps=arguments.steps, seed=arguments.seed
            ),
            checkpoint_path,
        )
    tuned_tensors = load_file(checkpoint_path)
    scorer = fit_candidate_scorer(training_images, tuned_tensors)
    image_features = extract_features(images, tuned_tensors, scorer, arguments.seed)
    write_adapter(
        arguments.out, tuned_tensors, scorer, image_features, read_training_patients(arguments.table)
    )
    print(f"wrote {arguments.out}")


if __name__ == "__main__":
    main()
