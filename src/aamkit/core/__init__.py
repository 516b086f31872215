"""The values and errors that every layer shares."""
