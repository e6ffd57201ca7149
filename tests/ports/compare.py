"""Hold each Keras backbone to the outputs that reference.py saved."""

import sys
from pathlib import Path

import numpy as np

from trapline_train.backbones import find_backbone

TOLERANCE = 1e-4


def main(folder):
    gaps = []
    for path in sorted(folder.glob("*.npz")):
        saved, random = np.load(path), path.with_suffix(".safetensors")
        weights = str(random) if random.exists() else None
        model = find_backbone(path.stem).pretrained(*saved["pixels"].shape[1:3], weights)
        gaps.append(abs(np.asarray(model(saved["pixels"])) - saved["features"]).max())
        print(
            f"{path.stem:16} {'random' if weights else 'real':6} weights: largest gap "
            f"{gaps[-1]:.1e}, in outputs up to {abs(saved['features']).max():.1f}"
        )
    sys.exit(0 if gaps and max(gaps) <= TOLERANCE else "A port differs from its source.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
