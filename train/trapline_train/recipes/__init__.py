"""The settings of a training, and the built-in ones as TOML files."""
