"""Measuring shapes: real units, Procrustes coordinates, centroid size and mode scores."""
