"""transformers and timm models behind one interface: square images in, a grid of patch tokens out."""

import inspect
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lungops.embeddings.weights import Unavailable

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
DEFAULT_SIZE = 224


@dataclass(frozen=True)
class Network:
    """A frozen model.

    Attributes:
        tokens: Maps images [image, channel, size, size] to [image, patch, feature], the patches of a square grid row
            by row. Class and register tokens are dropped; a convolutional network's patches are its last feature map.
        mean: What the model subtracts from each channel of an image in [0, 1], before it divides by `std`.
    """

    module: torch.nn.Module
    tokens: Callable[[torch.Tensor], torch.Tensor]
    size: int
    channels: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


def load_network(folder: Path, size: int | None = None) -> Network:
    """Load a saved model for images of `size` pixels, by default its own. No code from the folder is run."""
    config = json.loads((folder / "config.json").read_bytes())
    return _load_timm(folder, config, size) if "architecture" in config else _load_transformers(folder, size)


def _load_timm(folder: Path, config: dict[str, Any], size: int | None) -> Network:
    import timm

    defaults = config.get("pretrained_cfg", config)
    size = size or defaults["input_size"][-1]
    resized = {"img_size": size} if defaults.get("fixed_input_size") else {}
    return timm_network(timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **resized), size)


def timm_network(model: Any, size: int) -> Network:
    _check_size(size, getattr(getattr(model, "patch_embed", None), "patch_size", 1))

    def tokens(images: torch.Tensor) -> torch.Tensor:
        features = model.forward_features(images)
        if features.ndim == 3:
            return features[:, getattr(model, "num_prefix_tokens", 0) :]
        return features.flatten(1, 2) if getattr(model, "output_fmt", "") == "NHWC" else features.flatten(2).mT

    defaults = model.pretrained_cfg
    channels = next((layer.in_channels for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)), 3)
    return Network(model, tokens, size, channels, tuple(defaults["mean"]), tuple(defaults["std"]))


def _load_transformers(folder: Path, size: int | None) -> Network:
    model = _vision_model(folder)
    size = size or _side(getattr(model.config, "image_size", DEFAULT_SIZE))
    patch_size = _side(getattr(model.config, "patch_size", 1))
    _check_size(size, patch_size)
    can_resize = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    options = {"interpolate_pos_encoding": True} if can_resize else {}
    n_patches = (size // patch_size) ** 2

    def tokens(images: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=images, **options)
        if "ids_restore" in output:
            raise Unavailable("it hides and shuffles its patches; use timm's copy of this model")
        features = output.last_hidden_state
        # Patches come last. A model that merges them, as Swin does, has fewer and nothing else.
        return features[:, -n_patches:] if features.ndim == 3 else features.flatten(2).mT

    path = folder / "preprocessor_config.json"
    processor = json.loads(path.read_bytes()) if path.is_file() else {}
    mean, std = processor.get("image_mean") or IMAGENET_MEAN, processor.get("image_std") or IMAGENET_STD
    return Network(model, tokens, size, getattr(model.config, "num_channels", 3), tuple(mean), tuple(std))


def _vision_model(folder: Path) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    # transformers fills what a checkpoint lacks with random numbers. Only parts that are never run may lack.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key and "mask_token" not in key):
        raise Unavailable(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    return getattr(model, "vision_model", model)


def _side(size: int | tuple[int, int] | list[int]) -> int:
    return size if isinstance(size, int) else size[0]


def _check_size(size: int, patch_size: int | tuple[int, int]) -> None:
    """A network drops the pixels that fill no whole patch, which would shift its patches against the mask."""
    side = _side(patch_size)
    if size % side:
        raise Unavailable(f"its patches are {side} pixels, so use a size such as {math.ceil(size / side) * side}px")
