"""The one pipeline from frames to probabilities, labels and a submission."""
