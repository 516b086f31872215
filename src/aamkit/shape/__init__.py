"""Statistics of shapes, in two and three dimensions."""
