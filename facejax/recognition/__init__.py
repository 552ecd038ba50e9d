"""Using a model: embedding, verifying, identifying and evaluating."""
