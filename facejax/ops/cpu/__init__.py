"""Every form that exists only to be fast on a CPU, and every XLA option.

Nothing here changes a result beyond rounding. The rest of `facejax.ops` puts plain functions in front of it, and no
other package imports it. To learn a method, skip this folder.
"""
