"""Describing each label as a vector that a crop's can be compared with.

This is the text half of SigLIP 2. It runs once for each name, in NumPy, and never goes into a zip.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from trapline.arrays import Floats, Indices
from trapline.data.labels import EMPTY
from trapline.io.files import atomic_path
from trapline.models.heads import softmax, unit
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.hub import WEIGHTS, download
from trapline_train.names.spelling import spell_out
from trapline_train.recipes.recipe import NameSettings
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.checksums import file_digest

CHECKPOINT, _TOKENIZER = "google/siglip2-base-patch16-224", "tokenizer.json"
_CAPTIONS = (
    "a camera trap photo of {}.",
    "a photo of {}.",
    "a blurry black and white night photo of {}.",
)
_TOKENS, _PADDING, _DEPTH, _HEADS = 64, 0, 12, 12


def describe_labels(labels: Sequence[str], settings: NameSettings) -> Floats:
    """A vector for each label. That of `empty` is zeros, as no caption describes an empty scene."""
    named = [at for at, label in enumerate(labels) if label != EMPTY]
    described = _describe_names(
        [spell_out(labels[at], settings.spellings) for at in named], settings
    )
    vectors = np.zeros((len(labels), described.shape[1]), np.float32)
    vectors[named] = described
    return vectors


def _describe_names(names: Sequence[str], settings: NameSettings) -> Floats:
    """A unit vector for each name, such as "spotted hyena". Each is computed once, and cached."""
    weights_digest = compute_weights_digest(settings)
    files = [cache_folder("captions", weights_digest, _CAPTIONS, name) / "a.npy" for name in names]
    if new := {name: file for name, file in zip(names, files, strict=True) if not file.exists()}:
        log.info("Reading the names of %d labels.", len(new))
        tokenizer = Tokenizer.from_file(str(find_file(_TOKENIZER, settings))).compile()
        texts = [caption.format(_with_article(name)) for name in new for caption in _CAPTIONS]
        ids = (tokenizer.encode(text).ids[:_TOKENS] for text in texts)
        tokens = np.array([each + [_PADDING] * (_TOKENS - len(each)) for each in ids])
        vectors = unit(_encode(tokens, find_file(WEIGHTS, settings)))
        for file, own in zip(new.values(), np.split(vectors, len(new)), strict=True):
            with atomic_path(file) as draft:
                np.save(draft, unit(own.mean(axis=0)))
    return np.stack([np.load(file) for file in files])


def compute_weights_digest(settings: NameSettings) -> str | None:
    """Hash the files in the directory `names.weights`; None for the pinned download."""
    if not settings.weights:
        return None
    return "-".join(file_digest(find_file(name, settings)) for name in (WEIGHTS, _TOKENIZER))


def find_file(name: str, settings: NameSettings) -> Path:
    """One of SigLIP's files, from the user's folder or else from Hugging Face."""
    if not settings.weights:
        advice = (
            f"put it and {_TOKENIZER} in a folder and name that with --set names.weights=FOLDER, "
            "or do without names with --set names=false"
        )
        return download(CHECKPOINT, name, advice=advice)
    if not (path := Path(settings.weights, name)).is_file():
        raise TraplineError(f"names.weights must be a folder with {WEIGHTS} and {_TOKENIZER}.")
    return path


def _with_article(name: str) -> str:
    name = name.lower()
    return f"an {name}" if name.startswith(tuple("aeiou")) else f"a {name}"


def _encode(tokens: Indices, weights: Path) -> Floats:
    with safe_open(weights, "numpy") as file:

        def tensor(name: str) -> Floats:
            return np.asarray(file.get_tensor(f"text_model.{name}"))

        def dense(x: Floats, name: str) -> Floats:
            flat = x.reshape(-1, x.shape[-1]) @ tensor(f"{name}.weight").T + tensor(f"{name}.bias")
            return np.asarray(flat.reshape(*x.shape[:-1], -1))

        def norm(x: Floats, name: str) -> Floats:
            standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
            return np.asarray(standard * tensor(f"{name}.weight") + tensor(f"{name}.bias"))

        x = tensor("embeddings.token_embedding.weight")[tokens]
        x += tensor("embeddings.position_embedding.weight")
        for block in range(_DEPTH):
            name = f"encoder.layers.{block}"
            y = norm(x, f"{name}.layer_norm1")
            query, key, value = (
                dense(y, f"{name}.self_attn.{role}_proj")
                .reshape(*tokens.shape, _HEADS, -1)
                .swapaxes(1, 2)
                for role in "qkv"
            )
            mixed = softmax(query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5) @ value
            x += dense(mixed.swapaxes(1, 2).reshape(x.shape), f"{name}.self_attn.out_proj")
            y = dense(norm(x, f"{name}.layer_norm2"), f"{name}.mlp.fc1")
            gelu = y / 2 * (1 + np.tanh(0.7978845608 * y * (1 + 0.044715 * y * y)))
            x += dense(gelu, f"{name}.mlp.fc2")
        return dense(norm(x[:, -1], "final_layer_norm"), "head")
