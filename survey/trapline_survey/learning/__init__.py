"""Learning from people's decisions, and choosing what they should check next."""
