"""Splits, heads, metrics and the choice of a champion."""
