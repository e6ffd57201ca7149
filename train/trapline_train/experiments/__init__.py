"""Cross-validating a recipe, and comparing runs."""
