"""Files, tables, JSON and times, as people and programs save them."""
