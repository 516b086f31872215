"""Evaluation, batches and whole videos."""
