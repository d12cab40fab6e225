import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from lungops.embeddings.catalog import BACKBONES, ENCODERS
from lungops.embeddings.encoder import Encoder
from lungops.embeddings.networks import load_network, timm_network
from lungops.embeddings.passes import encode_scan
from lungops.embeddings.regions import AxialScan
from lungops.embeddings.weights import Unavailable, download
from lungops.settings.encoders import EncoderSettings
from lungops.volume import Mask, Volume
from tests.embeddings.samples import generated_scan, save_curia_like, save_timm

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT = {**SMALL, "image_size": 32, "patch_size": 16}
WIDTHS = dict(
    zip(BACKBONES, (512, 512, 1280, 960, 1664, 512, 2048, 2048, 2560, 1280, 1280, 768, 1024, 1024), strict=True)
)


def tokens_of(encoder, hu):
    return torch.cat([tokens for _, tokens in encoder.batches(hu[:, None])])


def with_cheap_random_weights(create):
    """Drawing each of 100 million weights takes seconds; repeating a few thousand does not."""
    with torch.device("meta"):
        model = create()
    model.pre_logits = None  # VGG's classifier, which is never run
    model.to_empty(device="cpu").requires_grad_(False)
    for module in model.modules():
        getattr(module, "init_non_persistent_buffers", lambda: None)()
    noise = torch.randn(4099, generator=torch.Generator().manual_seed(0)).numpy()
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.copy_(torch.from_numpy(np.resize(noise * tensor[0].numel() ** -0.5, tensor.shape)))
        else:
            tensor.fill_(name.endswith(("weight", "running_var", "gamma")))
    return model


@pytest.mark.parametrize("name", BACKBONES)
def test_each_backbone_gives_a_vector_for_each_slice_with_random_weights(name):
    architecture = "vit_base_patch16_224" if name == "vit-b16" else BACKBONES[name].model.removeprefix("timm/")
    resized = {"img_size": 64} if timm.get_pretrained_cfg(architecture).fixed_input_size else {}
    model = with_cheap_random_weights(lambda: timm.create_model(architecture, num_classes=0, **resized))
    encoder = Encoder(timm_network(model, 64), BACKBONES[name], "cpu")
    volume, masks = generated_scan()
    vectors = encode_scan(encoder, AxialScan(volume, {"": masks["tumor"]}), {"": {"": None}}, "box")["", ""]
    assert encoder.grid == (4 if name == "vit-b16" else 2)
    assert vectors.values.shape == (3, WIDTHS[name])
    assert np.isfinite(vectors.values).all()
    assert not np.array_equal(vectors.values[0], vectors.values[1])


def test_dinov3_equals_its_8_bit_pipeline_without_class_and_register_tokens(tmp_path):
    model = save_timm(tmp_path, ENCODERS["dinov3"].model.removeprefix("timm/"), embed_dim=32, depth=1, num_heads=2)
    hu = generated_scan()[0].hu[:1]
    grey = Image.fromarray(((hu[0].clip(-1000, 400) + 1000) / 1400 * 255).round().astype(np.uint8)).resize((256, 256))
    rgb = torch.tensor(np.array(grey) / np.float32(255)).expand(3, -1, -1)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = model.forward_features(((rgb - mean) / std)[None])[:, 1 + 4 :].detach()
    found = tokens_of(Encoder.load(tmp_path, ENCODERS["dinov3"], "cpu"), hu)
    assert found.shape == (1, 256, 32)
    np.testing.assert_allclose(found, expected, atol=0.02)  # A few pixels round the other way.


SAVERS = {
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VIT)),
    "registers": lambda: transformers.Dinov2WithRegistersModel(transformers.Dinov2WithRegistersConfig(**VIT)),
    "dinov3": lambda: transformers.DINOv3ViTModel(transformers.DINOv3ViTConfig(num_register_tokens=4, **VIT)),
    "clip": lambda: transformers.CLIPModel(transformers.CLIPConfig(vision_config=VIT, text_config=SMALL)),
    "resnet": lambda: transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[16] * 3, depths=[1] * 3)),
    "swin": lambda: transformers.SwinModel(
        transformers.SwinConfig(embed_dim=4, depths=[1] * 3, num_heads=[1] * 3, window_size=2, image_size=64)
    ),
    "timm-vit": ("vit_tiny_patch16_224", {"embed_dim": 16, "depth": 1, "num_heads": 2}),
    "timm-swin": ("swin_tiny_patch4_window7_224", {"embed_dim": 4, "depths": [1] * 3, "num_heads": [1] * 3}),
    "timm-resnet": ("resnet18", {"channels": [8, 8, 16, 16], "layers": [1] * 4, "output_stride": 16}),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_change_in_the_image_moves_the_token_at_its_place_most(kind, tmp_path):
    torch.manual_seed(0)
    if kind.startswith("timm"):
        save_timm(tmp_path, SAVERS[kind][0], **SAVERS[kind][1])
    else:
        SAVERS[kind]().save_pretrained(tmp_path)
    hu = np.random.default_rng(0).normal(-800, 50, (1, 64, 64)).repeat(2, axis=0)
    hu[1, 16:24, 48:56] = 400
    before, after = tokens_of(Encoder.load(tmp_path, EncoderSettings(size=64), "cpu"), hu)
    assert before.shape == (16, 16)
    assert divmod(int((after - before).norm(dim=1).argmax()), 4) == (1, 3)


def test_a_model_keeps_its_own_size_and_normalisation(tmp_path):
    SAVERS["vit"]().save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    network = load_network(tmp_path)
    assert (network.size, network.mean, network.std) == (32, (0.5,) * 3, (0.25,) * 3)


def test_a_size_that_splits_a_patch_is_refused(tmp_path):
    save_curia_like(tmp_path)
    with pytest.raises(Unavailable, match="use a size such as 72px"):
        Encoder.load(tmp_path, EncoderSettings(size=68))


def test_missing_tensors_are_never_filled_at_random(tmp_path):
    save_curia_like(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 2, "out_features": None, "out_indices": None})
    )
    with pytest.raises(Unavailable, match="weights lack"):
        Encoder.load(tmp_path, EncoderSettings())


@pytest.mark.parametrize(
    "create",
    [
        lambda: transformers.BertModel(transformers.BertConfig(vocab_size=9, **SMALL)),
        lambda: transformers.ViTMAEModel(transformers.ViTMAEConfig(**VIT)),
    ],
)
def test_a_model_without_a_grid_of_patches_is_refused(create, tmp_path):
    create().save_pretrained(tmp_path)
    with pytest.raises(Unavailable, match="cannot encode slices"):
        Encoder.load(tmp_path, EncoderSettings())


@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_published_weights_equal_their_library_on_a_real_tumour(name, real_data):
    import SimpleITK as sitk

    folder = download(ENCODERS[name].model, "main")
    path = sorted((real_data / "nsclc-tumours/lung1/images").iterdir())[0]
    hu = sitk.GetArrayFromImage(sitk.ReadImage(path))[5:6]
    picture = Image.fromarray(((hu[0].clip(-1000, 400) + 1000) / 1400 * 255).round().astype(np.uint8)).convert("RGB")
    if name == "resnet18":
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(224, interpolation="bicubic", crop_pct=1, crop_mode="squash")
        expected = model(transform(picture)[None])[0]
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(folder)
        inputs = processor(picture, size={"height": 224, "width": 224}, do_center_crop=False, return_tensors="pt")
        expected = transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0, 1:].mean(dim=0)
    scan = AxialScan(Volume(hu, (1, 1, 3)), {"": Mask(np.ones(hu.shape, bool))})
    found = encode_scan(Encoder.load(folder, ENCODERS[name], "cpu"), scan, {"": {"": None}})["", ""].pool("mean")
    assert torch.cosine_similarity(torch.tensor(found), expected, dim=0) > 0.9999
