"""The page of `aamkit label`, the local server behind it, and the live view of a tracker on the same server."""
