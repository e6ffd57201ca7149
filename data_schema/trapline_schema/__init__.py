"""What trapline's readers validate against: one schema per table and JSON file."""
