"""How the built-in engine's values compare with PyRadiomics' on real lesions.

    python benchmarks/radiomics_agreement.py --sets radiomics-3d --sources luna-nodules --every 1

A value agrees within 1e-6 relative, or within 1e-9 of a true zero. MCC has 1e-5. `--exact-zeros` removes from
PyRadiomics' resampled image the noise of about 1e-13 HU that puts half of the voxels of exactly 0 HU in the bin below.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
from radiomics_lesions import COHORTS, Lesion, crops, whole_scans

from lungops.digests import digest
from lungops.errors import Rejection
from lungops.radiomics import reference
from lungops.radiomics.lesions import measure
from lungops.radiomics.sets import FEATURE_SETS

SETS = [name for name in FEATURE_SETS if ":" not in name]


def values(lesion: Lesion, name: str, engine: str) -> list[float] | None:
    try:
        return list(measure(*lesion[1:], FEATURE_SETS[name], engine).values())
    except Rejection:
        return None


def oracle(lesion: Lesion, name: str, key: str, cache: Path | None) -> list[float] | None:
    if cache is None:
        return values(lesion, name, "pyradiomics")
    file = cache / f"{digest(key, lesion[0], FEATURE_SETS[name].recipe('pyradiomics'))}.json"
    if not file.exists():
        file.write_text(json.dumps(values(lesion, name, "pyradiomics")))
    return json.loads(file.read_text())


def with_exact_zeros(prepare: Callable) -> Callable:
    def exact(*arguments, **options):
        patch = prepare(*arguments, **options)
        return patch.with_image(np.where(np.abs(patch.image) < 1e-6, 0, patch.image))

    return exact


def compare(source: str, name: str, options: argparse.Namespace) -> str:
    features = np.array(FEATURE_SETS[name].feature_names)
    tolerance = np.where(np.char.endswith(features, "_MCC"), 1e-5, 1e-6)
    tally, errors = Counter(), []
    for lesion in whole_scans() if source == "whole-scans" else crops(source, options.every):
        ours, theirs = (
            values(lesion, name, "lungops"),
            oracle(lesion, name, f"{source}{options.exact_zeros}", options.cache),
        )
        if ours is None or theirs is None:
            tally[
                "rejected by both" if ours == theirs else f"rejected only by {'PyRadiomics' if ours else 'lungops'}"
            ] += 1
            continue
        ours, theirs = np.array(ours), np.array(theirs)
        differ = ~np.isclose(ours, theirs, tolerance, 1e-9, equal_nan=True)
        tally.update({"lesions": 1, "lesions that differ": int(differ.any())})
        relative = np.abs(ours - theirs)[differ] / np.maximum(np.abs(ours), np.abs(theirs))[differ]
        errors += relative.tolist()
        if options.verbose and differ.any():
            worst = np.flatnonzero(differ)[relative.argmax()]
            images = Counter(feature.split("_")[0] for feature in features[differ])
            print(f"  {lesion[0]}: {dict(images)}; {features[worst]} {ours[worst]:.9g} for {theirs[worst]:.9g}")
    summary = ", ".join(f"{count} {what}" for what, count in tally.items())
    sizes = f", by a median {np.median(errors):.1e} and at most {np.max(errors):.1e}" if errors else ""
    return (
        f"{name} on {source}: {summary}; {len(errors):,} of {tally['lesions'] * len(features):,} values differ{sizes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--sources", nargs="+", default=["whole-scans", *COHORTS], choices=["whole-scans", *COHORTS])
    parser.add_argument("--every", type=int, default=1, help="take every n-th crop")
    parser.add_argument("--exact-zeros", action="store_true")
    parser.add_argument("--cache", type=Path, help="a folder that keeps PyRadiomics' values between runs")
    parser.add_argument("--verbose", action="store_true", help="list the lesions that differ")
    options = parser.parse_args()
    prepare = with_exact_zeros(reference.prepare) if options.exact_zeros else reference.prepare
    with mock.patch.object(reference, "prepare", prepare):
        for name in options.sets:
            for source in options.sources:
                print(compare(source, name, options), flush=True)


if __name__ == "__main__":
    main()
