"""A trained model's parts: its folder, its networks' engines, and its heads."""
