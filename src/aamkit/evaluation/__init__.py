"""How far fits lie from labels: on a test set, or by cross-validation."""
