"""Learning which faces one person prefers."""
