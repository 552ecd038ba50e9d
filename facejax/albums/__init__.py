"""Sorting a collection of photographs and videos by who is in them."""
