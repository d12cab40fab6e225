"""lungops.toml, one module a section."""
