"""The methods that move a shape onto an image."""
