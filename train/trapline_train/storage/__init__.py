"""What is kept on disk between commands, and how it is kept whole."""
