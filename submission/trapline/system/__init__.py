"""The process itself: its messages, its progress, its cores and its threads."""
