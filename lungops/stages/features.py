"""Reading the current feature vectors back for the stages after extraction."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungops.digests import digest
from lungops.stages.night import Night


@dataclass(frozen=True)
class FeatureTable:
    """One feature set's vectors, a row for each ready lesion that has one, ordered by lesion id.

    Attributes:
        values: float64, [lesion, feature]. NaN is a feature that is undefined for that lesion.
        slice_files: Only for embeddings. Each lesion's float32 .npy file of [slice, feature] vectors, which exists
            if the set's slice pooling is `slices`.
    """

    lesion_ids: list[str]
    names: list[str]
    values: np.ndarray
    slice_files: list[Path]


def slices_key(recipe: str, input_digest: str) -> str:
    return digest(recipe, input_digest)


def feature_keys(night: Night, feature_set: str) -> dict[str, str]:
    """Return, by lesion id, a key that changes whenever the lesion's vector does. No vector is read."""
    query = "SELECT lesion_id, recipe || input_digest FROM current_feature WHERE feature_set = :name AND reason IS NULL"
    return {lesion_id: key for lesion_id, key in night.db.rows(query, name=feature_set)}


def load_features(night: Night, feature_set: str) -> FeatureTable:
    rows = night.db.rows(
        """SELECT lesion_id, kind, recipe, input_digest, array_send(vector) AS packed FROM current_feature
        WHERE feature_set = :name AND reason IS NULL ORDER BY lesion_id COLLATE "C" """,
        name=feature_set,
    )
    if not rows:
        return FeatureTable([], [], np.empty((0, 0)), [])
    values = np.array([_unpack(row.packed) for row in rows], np.float64)
    names = night.db.scalar("SELECT feature_names FROM feature_recipe WHERE recipe = :recipe", recipe=rows[0].recipe)
    store = night.store
    files = [store.path("slices", slices_key(r.recipe, r.input_digest)) for r in rows if r.kind == "embedding"]
    names = names or [f"{feature_set}_{i}" for i in range(values.shape[1])]
    return FeatureTable([row.lesion_id for row in rows], names, values, files)


def _unpack(packed: memoryview) -> np.ndarray:
    """Read Postgres' binary form of a vector: a 20-byte header, then a length and a value for each element."""
    return np.frombuffer(packed, [("length", ">i4"), ("value", ">f8")], offset=20)["value"]
