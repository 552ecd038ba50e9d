"""Labelled photographs: where they come from, and how they are prepared, split and sampled."""
