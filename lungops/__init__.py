"""Nightly data platform for lung CT research."""
