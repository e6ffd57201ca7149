"""Labelled photos: the layouts that people keep them in, and ways to split them."""
