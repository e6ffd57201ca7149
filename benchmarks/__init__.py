"""Timings and accuracy studies. `make bench` runs them; none is a test."""
