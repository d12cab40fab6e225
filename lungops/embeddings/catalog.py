"""The built-in encoders."""

from collections.abc import Mapping

from lungops.errors import LungopsError
from lungops.settings.encoders import EncoderSettings

FOUNDATION_MODELS = {
    "curia": EncoderSettings(model="raidium/curia", size=512, intensity="z-score"),
    "curia-2": EncoderSettings(model="raidium/curia-2", size=512, intensity="z-score", floor_hu=-1000),
    "dinov3": EncoderSettings(model="timm/vit_base_patch16_dinov3.lvd1689m", size=256),
    "dinov2-small": EncoderSettings(model="facebook/dinov2-small", size=224),
    "dinov2-base": EncoderSettings(model="facebook/dinov2-base", size=224),
}

BACKBONES = {
    name: EncoderSettings(model=model, size=224)
    for name, model in {
        "vgg16": "timm/vgg16.tv_in1k",
        "vgg19": "timm/vgg19.tv_in1k",
        "mobilenet-v2": "timm/mobilenetv2_100.ra_in1k",
        "mobilenet-v3-large": "timm/mobilenetv3_large_100.ra_in1k",
        "densenet169": "timm/densenet169.tv_in1k",
        "resnet18": "timm/resnet18.a1_in1k",
        "resnet50": "timm/resnet50.a1_in1k",
        "resnet152": "timm/resnet152.a1_in1k",
        "efficientnet-b7": "timm/tf_efficientnet_b7.aa_in1k",
        "efficientnet-v2-s": "timm/tf_efficientnetv2_s.in1k",
        "efficientnet-v2-l": "timm/tf_efficientnetv2_l.in1k",
        "vit-b16": "google/vit-base-patch16-224",
        "swin-b": "timm/swin_base_patch4_window7_224.ms_in1k",
        "convnext-b": "timm/convnext_base.fb_in1k",
    }.items()
}
"""The 14 ImageNet networks of the acquisition study."""

ENCODERS = {**FOUNDATION_MODELS, **BACKBONES, "resnet34": EncoderSettings(model="timm/resnet34.a1_in1k", size=224)}


def known_encoders(own: Mapping[str, EncoderSettings]) -> dict[str, EncoderSettings]:
    """Return the built-in encoders with the user's changes, and the user's own. Each has a model or a folder."""
    return ENCODERS | {name: _completed(name, changes) for name, changes in own.items()}


def _completed(name: str, changes: EncoderSettings) -> EncoderSettings:
    settings = ENCODERS.get(name, changes).model_copy(update=changes.model_dump(exclude_unset=True))
    if settings.folder:
        return settings.model_copy(update={"model": None})
    if not settings.model:
        raise LungopsError(
            f"encoders.{name} needs `model` or `folder`, since it is not built in. Built in: {', '.join(ENCODERS)}."
        )
    return settings if "/" in settings.model else settings.model_copy(update={"model": f"timm/{settings.model}"})
