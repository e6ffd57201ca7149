"""One click command per module. Heavy imports wait until a command runs."""
