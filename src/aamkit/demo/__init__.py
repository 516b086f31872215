"""Drawn images and videos with exact truth."""
