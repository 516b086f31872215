"""Building a model from labels."""
