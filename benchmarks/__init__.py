"""Benchmarks run with the settings that the commands make. The peers, in the same process, get them too."""

import os

import facejax

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Leave PyTorch its part of a GPU.
facejax.speed_up()
