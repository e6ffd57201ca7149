"""A survey in other programs' formats."""
