"""Labelling photos from the field, and the tables that an ecologist takes away."""
