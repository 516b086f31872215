"""Reading and writing labels, images, videos and models."""
