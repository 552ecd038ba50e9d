"""Measuring a model: protocols and metrics."""
