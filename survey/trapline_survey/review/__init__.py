"""The page on which a person checks a survey's labels, and its server."""
