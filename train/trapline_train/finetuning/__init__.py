"""Changing a network's weights: the order of frames, batches, and the loop."""
