"""Running the heavy work on this machine or on a Ray cluster."""
