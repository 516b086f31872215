"""Pyramids, warps, textures and their subspaces."""
