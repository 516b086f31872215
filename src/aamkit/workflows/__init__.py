"""Batches of images and whole videos, from files to files."""
