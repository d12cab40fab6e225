"""Small random models of the real classes, a generated scan, and the plain computation that lungops must equal."""

import numpy as np
import torch

from lungops.volume import Mask, Volume

SHAPE = (9, 40, 56)


def save_curia_like(folder, seed=0):
    """Curia's class and single channel, with 72 features and an 8 x 8 grid at 64 pixels."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    sizes = {"hidden_size": 72, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 64, "patch_size": 8}
    model = Dinov2Model(Dinov2Config(num_channels=1, **sizes)).eval()
    model.save_pretrained(folder)
    return model


def save_timm(folder, architecture, **arguments):
    import timm
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, **arguments).eval()
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model


def generated_scan(seed=0):
    """Noise on a non-square grid, with an off-centre tumour whose last slice has one voxel, and larger lungs."""
    hu = np.random.default_rng(seed).normal(-400, 450, SHAPE).clip(-1024).astype(np.int16)
    tumor, lung = np.zeros((2, *SHAPE), bool)
    tumor[2:4, 6:17, 30:47] = tumor[3, 17:22, 30:33] = tumor[5, 11, 36] = True
    lung[1:7, 3:33, 5:24] = lung[2:8, 4:30, 28:51] = True
    return Volume(hu, (0.8, 1.1, 2.5)), {"tumor": Mask.around(tumor), "lung": Mask.around(lung), "whole": None}


def plain_patches(mask, grid):
    """Blow the mask up until patches are whole blocks, and count."""
    fine = np.kron(mask, np.ones((grid, grid), int))
    shares = fine.reshape(grid, mask.shape[0], grid, mask.shape[1]).mean(axis=(1, 3)).ravel()
    return np.flatnonzero(shares >= 0.1) if shares.max() >= 0.1 else [shares.argmax()]


def plain_curia_tokens(model, hu, floor=None):
    image = torch.tensor(hu, dtype=torch.float32)[None, None]
    image = torch.nn.functional.interpolate(image, (64, 64), mode="bicubic", antialias=True)
    image = image if floor is None else image.clamp(min=floor)
    with torch.no_grad():
        return model((image - image.mean()) / image.std()).last_hidden_state[0, 1:].double().numpy()


def plain_slice_vectors(model, volume, mask, basis=None, floor=None):
    """One slice at a time: encode, choose patches, pool."""
    voxels = mask.on_grid(volume.hu.shape) if mask else np.ones(volume.hu.shape, bool)
    vectors = []
    for hu, inside in zip(volume.hu, voxels, strict=True):
        if inside.any():
            x = plain_curia_tokens(model, hu, floor)[plain_patches(inside, 8)]
            moment = x.T @ x / len(x)
            vectors.append(x.mean(axis=0) if basis is None else (basis.T @ moment @ basis)[np.triu_indices(64)])
    return np.array(vectors)
