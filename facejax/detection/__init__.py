"""Finding faces in a photograph and cutting them out."""
