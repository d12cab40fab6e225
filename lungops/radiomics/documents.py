"""Reading a parameter file's YAML or JSON."""

import json
from pathlib import Path
from typing import Any

import yaml

from lungops.errors import LungopsError


def read_document(path: Path) -> Any:
    """Return the file's content. A repeated key is an error, because its first value would be ignored."""
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return json.loads(content, object_pairs_hook=_without_repeats)
        return yaml.load(content, _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise LungopsError(str(error)) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"it has '{key}' twice. Keep one.")
        mapping[key] = value
    return mapping


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _without_repeats([(str(key.value), value) for key, value in node.value])
        return super().construct_mapping(node, deep)
