"""The frames table and what fills it: labels, sequences, detections, and test layouts."""
