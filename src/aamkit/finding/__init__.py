"""Searching an image, and verifying what the search finds."""
