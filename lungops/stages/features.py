"""Feature sets in the warehouse: what is missing of them, and their current vectors."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lungops.digests import digest
from lungops.stages.night import Batch, Night


@dataclass(frozen=True)
class FeatureSet:
    """A named feature set.

    Attributes:
        description: Everything but the lesion that decides the values, as JSON-like values.
        extractor: The radiomics set or encoder, without options.
        region: `tumor` and `box` depend on the scan and the lesion's mask, `lung` on the scan and its lung mask, and
            any other on the scan alone.
        feature_names: None where the features are only numbered.
    """

    name: str
    kind: Literal["radiomics", "embedding", "crops"]
    description: dict[str, Any]
    extractor: str
    region: str = "tumor"
    patch_pooling: str | None = None
    slice_pooling: str | None = None
    feature_names: list[str] | None = None

    @property
    def recipe(self) -> str:
        return digest(self.description)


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


def register_sets(night: Night, sets: list[FeatureSet]) -> None:
    """Make these the current sets. Results of other recipes are kept, so going back to one computes nothing."""
    with night.db.transaction() as db:
        db.execute("DELETE FROM feature_set")
        for one in sets:
            db.execute(
                "INSERT INTO feature_recipe VALUES (:recipe, :description, :names) ON CONFLICT DO NOTHING",
                recipe=one.recipe,
                description=json.dumps(one.description, default=str),
                names=one.feature_names,
            )
        columns = ("kind", "recipe", "extractor", "region", "patch_pooling", "slice_pooling")
        db.insert("feature_set", ({"feature_set": s.name} | {c: getattr(s, c) for c in columns} for s in sets))


def pending_features(night: Night, kind: str, batch: Batch = Batch()) -> list[Any]:
    """Return a row of `feature_input` for each missing result. A scan's rows are adjacent and in one batch."""
    rows = night.db.rows(
        """SELECT DISTINCT ON (scan_digest, input_digest, recipe) * FROM feature_input i
        WHERE kind = :kind AND NOT EXISTS (
            SELECT FROM feature_result r WHERE (r.recipe, r.input_digest) = (i.recipe, i.input_digest))
        ORDER BY scan_digest, input_digest, recipe, lesion_id, feature_set""",
        kind=kind,
    )
    return [row for row in rows if batch.holds(row.scan_digest)]


def slices_key(recipe: str, input_digest: str) -> str:
    return digest(recipe, input_digest)


def feature_keys(night: Night, feature_set: str) -> dict[str, str]:
    """Return, by lesion id, a key that changes whenever the lesion's vector does. No vector is read."""
    query = "SELECT lesion_id, recipe || input_digest FROM current_feature WHERE feature_set = :name AND reason IS NULL"
    return dict(night.db.rows(query, name=feature_set))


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
