"""Equation 3 over the paper's whole grid, beside PyPI's `glmm`, in CPU seconds on generated studies.

OMP_NUM_THREADS=1 python -m benchmarks.sensitivity_speed
"""

import argparse
import time

import glmm
import numpy as np

from benchmarks.sensitivity_studies import TRUE_REGION, generated_study
from lungops.sensitivity.grid import distinct_splits
from lungops.sensitivity.mixed import fit_population


def fit_with_peer(study, outside):
    """Each fit starts from the one before, which is the peer's faster way."""
    n_cases, n_methods = study.failed.shape
    columns = {
        "failed": study.failed.ravel(),
        "method": list(study.methods) * n_cases,
        "case_id": np.repeat(study.cases["case_id"], n_methods).tolist(),
    }
    results, start = [], None
    for split in outside:
        data = {**columns, "q": np.repeat(split, n_methods).astype(float)}
        fit = glmm.fit(data, "failed ~ q + (1 | method) + (1 | case_id)", "binomial", warm_start=start)
        start = {"theta": np.sqrt(fit.tau2)}
        results.append((fit.beta[1], fit.se[1]))
    return np.array(results)


def fit_with_lungops(study, outside):
    return np.array([(fit.coefficients[1], fit.covariance[1, 1] ** 0.5) for fit in fit_population(study, outside)])


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[108, 1000])
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    grid = {parameter: sorted(parameter.thresholds, key=parameter.badness) for parameter in TRUE_REGION.limits}
    print("cases  fits  lungops s  glmm s  times faster  largest difference: slope, its standard error")
    for n_cases in options.cases:
        study = generated_study(options.seed, n_cases)
        outside = ~distinct_splits(study, grid, 10).inside
        ours, our_seconds = timed(fit_with_lungops, study, outside)
        theirs, their_seconds = timed(fit_with_peer, study, outside)
        slope_gap, se_gap = np.abs(ours[:, 0] - theirs[:, 0]).max(), np.abs(ours[:, 1] / theirs[:, 1] - 1).max()
        print(
            f"{n_cases:5} {len(outside):5} {our_seconds:10.2f} {their_seconds:7.1f} "
            f"{their_seconds / our_seconds:13.0f}  {slope_gap:.0e}, {se_gap:.3%}"
        )


if __name__ == "__main__":
    main()
