"""Content keys for inputs, recipes and results."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Return 32 hex digits that identify JSON-like values. Dictionary order does not count."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
