"""Networks and scorers, as Flax Linen modules."""
