"""A scratch repository on which the real pipeline judges some changes."""
