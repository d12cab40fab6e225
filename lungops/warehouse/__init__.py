"""Postgres and the file store."""
