"""Whether leading eigenvectors compress second moments as well as gradient descent does.

    python benchmarks/embeddings_projection.py

Needs LUNGOPS_TEST_DATA. Tokens are dinov2-small's at 112 pixels, from the middle slice of each tumour in nsclc-tumours.
L and R are fitted on LUNG1. The error is the share of the moments' squared norm that the best reconstruction from
LᵀCR misses.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
import torch

from lungops.embeddings.catalog import ENCODERS
from lungops.embeddings.encoder import Encoder
from lungops.embeddings.regions import AxialScan, spread
from lungops.embeddings.vectors import BASIS_SIZE, fit_basis
from lungops.embeddings.weights import download
from lungops.volume import Mask, Volume

STEPS = 300


def scaled_tokens(encoder, cohort):
    """Return X [slice, patch, feature], scaled so that XᵀX is the second moment of the tumour's patches."""
    folder = Path(os.environ["LUNGOPS_TEST_DATA"]) / "nsclc-tumours" / cohort
    found = []
    for row in pd.read_csv(folder / "patients.csv").itertuples():
        hu, voxels = (sitk.GetArrayFromImage(sitk.ReadImage(folder / name)) for name in (row.image, row.mask))
        if voxels.any():
            scan = AxialScan(Volume(hu, (1, 1, 1)), {"": Mask.around(voxels)})
            stack = scan.whole_slices(spread(scan.needed_slices(), 1), encoder.grid, 0.1)
            [(_, tokens)] = encoder.batches(stack.images)
            found.append(tokens.numpy()[0] * stack.patches[""].T / np.sqrt(stack.patches[""].sum()))
    return torch.tensor(np.array(found), dtype=torch.float32)


def error(x, left, right):
    kept = (x @ torch.linalg.qr(left).Q).mT @ (x @ torch.linalg.qr(right).Q)
    return 1 - kept.square().sum() / (x @ x.mT).square().sum()


def eigenvectors(x):
    basis = torch.tensor(fit_basis((x.mT @ (x @ x.mT) @ x).sum(dim=0).numpy()))
    return basis, basis


def descend(x, start, rate):
    pair = [matrix.clone().requires_grad_() for matrix in start]
    optimiser = torch.optim.Adam(pair, rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        error(x[torch.randperm(len(x))[:96]], *pair).backward()
        optimiser.step()
        schedule.step()
    return [matrix.detach() for matrix in pair]


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    settings = ENCODERS["dinov2-small"].model_copy(update={"size": 112, "batch_size": 1})
    encoder = Encoder.load(download(settings.model, "main"), settings, "cpu")
    train, external = (scaled_tokens(encoder, cohort) for cohort in ("lung1", "lung2"))
    random_start = torch.randn(2, train.shape[2], BASIS_SIZE) / train.shape[2] ** 0.5
    methods = {
        "eigenvectors": lambda: eigenvectors(train),
        "Adam from random": lambda: descend(train, random_start, 0.02),
        "Adam from eigenvectors": lambda: descend(train, eigenvectors(train), 0.002),
    }
    print(f"{'':24} LUNG1 ({len(train)})  LUNG2 ({len(external)})  CPU s")
    for name, method in methods.items():
        start = time.process_time()
        pair = method()
        seconds = time.process_time() - start
        print(f"{name:24} {error(train, *pair):11.3%}  {error(external, *pair):11.3%}  {seconds:5.1f}")


if __name__ == "__main__":
    main()
