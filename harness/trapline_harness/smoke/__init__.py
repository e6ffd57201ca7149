"""Rehearsing a submission zip as the scoring server would run it."""
