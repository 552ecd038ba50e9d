"""Face verification and recognition in JAX."""
