"""Time pictologics, which needs a newer Python than lungops. `radiomics_speed.py --pictologics PYTHON` runs this.

Its nearest configuration to radiomics-3d has more features, with IBSI's conventions.
"""

import sys
import time

import numpy as np
from pictologics import Image, RadiomicsPipeline

STEPS = [
    {"step": "resample", "params": {"new_spacing": (1.0, 1.0, 1.0), "interpolation": "cubic"}},
    {"step": "discretise", "params": {"method": "FBS", "bin_width": 25.0, "min_val": -2000.0}},
    {"step": "extract_features", "params": {"families": ["intensity", "morphology", "texture"]}},
]

lesion = np.load(sys.argv[1])
geometry = {"spacing": tuple(lesion["spacing"]), "origin": (0.0, 0.0, 0.0)}
image = Image(lesion["hu"].T.astype(np.float64, order="C"), **geometry)
mask = Image(lesion["mask"].T.astype(np.uint8, order="C"), **geometry)
pipeline = RadiomicsPipeline()
pipeline.add_config("nearest", STEPS)
times = []
for _ in range(5):
    start = time.process_time()
    features = pipeline.run(image=image, mask=mask, config_names=["nearest"])["nearest"]
    times.append(time.process_time() - start)
print(min(times), features.notna().sum())
