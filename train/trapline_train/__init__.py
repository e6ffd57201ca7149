"""Everything that is fitted or chosen: splits, networks, heads and exports."""
