"""Benchmarks run with the settings that the commands make. The peers, in the same process, get them too."""

import facejax

facejax.speed_up()
