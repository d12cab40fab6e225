"""The stages of a night: where computing meets storage."""
