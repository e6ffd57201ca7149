"""Save each source model's weights, an input and its output. This needs PyTorch and no trapline."""

import sys
import tomllib
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from safetensors.torch import save_file

# Backbone: the source's name, and whether its real weights are used.
TIMM = {
    "inceptionv3": ("inception_v3.tv_in1k", True),
    "efficientnet-b0": ("tf_efficientnet_b0.ns_jft_in1k", True),
    "efficientnet-b1": ("tf_efficientnet_b1.ns_jft_in1k", True),
    "efficientnet-b3": ("tf_efficientnet_b3.ns_jft_in1k", True),
    "seresnext50": ("seresnext50_32x4d.racm_in1k", False),
    "bit": ("resnetv2_50x1_bit.goog_in21k_ft_in1k", False),
}
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BACKBONES = Path(__file__).parents[2] / "train/trapline_train/backbones"
REVISIONS = tomllib.loads((BACKBONES.parent / "revisions.toml").read_text())


def scaled(pixels, mean, deviation):
    return torch.tensor((pixels / 255 - mean) / deviation, dtype=torch.float32).permute(0, 3, 1, 2)


def unsettle(model):
    """Fresh norm layers are the identity, which would hide a mix-up of their tensors."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1 and name.endswith(("weight", "running_var")):
            tensor.uniform_(0.4, 0.9)
        elif tensor.ndim == 1:
            tensor.normal_(0, 0.1)


def main(out):
    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    blobs = np.random.default_rng(0).integers(0, 256, (2, 16, 20, 3), np.uint8)
    pixels = blobs.repeat(14, axis=1).repeat(14, axis=2)[:, :, :224]
    wide = blobs.repeat(12, axis=1).repeat(16, axis=2)
    for backbone, (name, real) in TIMM.items():
        pinned = {"hf_hub_id": f"timm/{name}@{REVISIONS[f'timm/{name}']}"} if real else None
        model = timm.create_model(name, real, pretrained_cfg_overlay=pinned, num_classes=0).eval()
        if not real:
            unsettle(model)
            tensors = {key: value.contiguous() for key, value in model.state_dict().items()}
            save_file(tensors, out / f"{backbone}.safetensors")
        inputs = scaled(wide, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
        np.savez(out / backbone, pixels=wide, features=model(inputs).numpy())
    for backbone in ("dinov2-small", "dinov2-base", "dinov2-large"):
        name = f"facebook/{backbone}"
        model = transformers.AutoModel.from_pretrained(name, revision=REVISIONS[name]).eval()
        tokens = model(scaled(pixels, *IMAGENET)).last_hidden_state
        features = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
        np.savez(out / backbone, pixels=pixels, features=features.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
