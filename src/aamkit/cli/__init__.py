"""The aamkit command."""
