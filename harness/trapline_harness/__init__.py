"""The commands, and what surrounds a model: packing, rehearsing, scoring and reports."""
