"""Making a run from a data set and a recipe, and one model from several runs."""
