"""From a photo's file to the tiles that a network is shown."""
