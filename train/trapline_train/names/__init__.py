"""Knowing a species by its name: spelling labels out, and describing them to a network."""
