"""What people decided about a survey's photos: the one thing that cannot be computed again."""
