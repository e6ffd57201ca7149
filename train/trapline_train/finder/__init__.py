"""The built-in animal finder: its network, its weights, and fitting them."""
