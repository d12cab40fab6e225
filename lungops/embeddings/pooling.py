"""From a slice's patch tokens to one vector for each region, while the tokens are still on the device."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch

from lungops.embeddings.encoder import Encoder
from lungops.embeddings.regions import Stack
from lungops.embeddings.vectors import SliceVectors


def pool_patches(
    encoder: Encoder, stack: Stack, bases: Mapping[str, Mapping[str, np.ndarray | None]]
) -> dict[tuple[str, str], SliceVectors]:
    """Encode each slice once and pool it in every way that is asked for.

    Args:
        bases: By region and then by any name, None for the tokens' mean, or a basis L [feature, k] for the upper
            triangle of their second moment LᵀXᵀXL / N.

    Returns:
        By region and name, the vectors of the region's slices.
    """
    weights = {region: encoder.upload(_weights(stack.patches[region])) for region in bases}
    wanted = {
        (region, name): None if basis is None else encoder.upload(basis)
        for region in bases
        for name, basis in bases[region].items()
    }
    parts = defaultdict(list)
    for rows, tokens in encoder.batches(stack.images, is_hu=stack.is_hu):
        for (region, name), basis in wanted.items():
            if stack.patches[region][rows].any():
                parts[region, name].append((rows, _pool(tokens, weights[region][rows], basis)))
    return {(region, name): _collect(stack, region, found) for (region, name), found in parts.items()}


def squared_moments(encoder: Encoder, stack: Stack) -> np.ndarray:
    """Return the sum of C² over the slices of a stack with one region, where C = XᵀX / N. See `fit_basis`."""
    [patches] = stack.patches.values()
    total = 0
    for rows, tokens in encoder.batches(stack.images, is_hu=stack.is_hu):
        for slice_tokens, chosen in zip(tokens, patches[rows], strict=True):
            x = slice_tokens[encoder.upload(np.flatnonzero(chosen))] / chosen.sum() ** 0.5
            total = total + torch.linalg.multi_dot([x.T, x, x.T, x])
    return torch.as_tensor(total).cpu().numpy()


def _weights(patches: np.ndarray) -> np.ndarray:
    return (patches / patches.sum(axis=1, keepdims=True).clip(min=1)).astype(np.float32)


def _pool(tokens: torch.Tensor, weights: torch.Tensor, basis: torch.Tensor | None) -> torch.Tensor:
    if basis is None:
        return (tokens * weights[:, :, None]).sum(dim=1)
    projected = tokens @ basis
    rows, columns = torch.triu_indices(basis.shape[1], basis.shape[1], device=basis.device)
    return ((projected * weights[:, :, None]).mT @ projected)[:, rows, columns]


def _collect(stack: Stack, region: str, parts: list[tuple[slice, torch.Tensor]]) -> SliceVectors:
    rows = np.r_[tuple(rows for rows, _ in parts)]
    held = stack.patches[region][rows].any(axis=1)
    return SliceVectors(stack.numbers[rows][held], torch.cat([part for _, part in parts]).cpu().numpy()[held])
