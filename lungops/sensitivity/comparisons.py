"""Accuracy on high-quality (HQ), low-quality (LQ) and BLIND cases, with intervals from resampling patients."""

import numpy as np
import pandas as pd

from lungops.sensitivity.study import Study

N_RESAMPLES = 1000
COMPARISONS = ("hq_minus_blind", "lq_minus_blind", "lq_minus_hq")


def resample_patients(study: Study) -> np.ndarray:
    """Return (1 + resample, patient): how often each patient is drawn. The first row is the study itself."""
    n, generator = study.n_patients, np.random.default_rng(0)
    counts = np.ones((1 + N_RESAMPLES, n), np.float32)
    for row in counts[1:]:
        row[:] = np.bincount(generator.integers(n, size=n), minlength=n)
    return counts


def with_interval(name: str, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Return the estimate and 95% interval of each column of `draws`, whose rows follow `resample_patients`."""
    low, high = pd.DataFrame(draws[1:]).quantile([0.025, 0.975]).to_numpy()
    return {name: draws[0], f"{name}_low": low, f"{name}_high": high}


def resampled_mean(study: Study, counts: np.ndarray, values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return (resample, group): the mean of the values among `members` (group, case); NaN where none is drawn."""
    totals, sizes = (counts @ study.per_patient(x.astype(np.float32)).T for x in (members * values, members))
    return np.divide(totals, sizes, out=np.full(totals.shape, np.nan), where=sizes > 0)


def blind_pool(study: Study, is_searched: np.ndarray, min_patients: int) -> np.ndarray:
    """Return the BLIND cases: those that lack a searched parameter or, if they are too few, all cases."""
    is_enough = study.count_patients(~is_searched) >= min_patients
    return ~is_searched if is_enough else np.ones(len(study), bool)


def compare_with_blind(study: Study, is_searched: np.ndarray, inside: np.ndarray, blind: np.ndarray) -> pd.DataFrame:
    """Return table 1's differences in accuracy for each split of `inside` (split, searched case)."""
    counts = resample_patients(study)
    sides = np.zeros((2, len(inside), len(study)), bool)
    sides[:, :, is_searched] = inside, ~inside
    accuracy = (1 - study.shares).astype(np.float32)
    hq, lq, pool = (resampled_mean(study, counts, accuracy, members) for members in (*sides, blind[None]))
    columns: dict[str, np.ndarray] = {}
    for name, draws in zip(COMPARISONS, (hq - pool, lq - pool, lq - hq), strict=True):
        columns |= with_interval(name, draws)
    return pd.DataFrame(columns)
