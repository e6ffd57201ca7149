"""Choosing a network's precision, and exporting it for small devices."""
