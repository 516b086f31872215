"""Following an object through video."""
