"""Files: images, tables, checkpoints, weights and downloads."""
