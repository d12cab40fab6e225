"""Vectors from frozen 2D networks: encoders, regions and pooling.

`catalog`, `names`, `weights`, `regions` and `vectors` do not import torch, so that a night with nothing to do is quick.
"""
