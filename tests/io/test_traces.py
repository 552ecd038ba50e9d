import jax
import jax.numpy as jnp

from facejax.home import home
from facejax.io.traces import traced_once


def test_a_trace_is_kept_until_its_description_or_shapes_differ_or_its_file_is_damaged():
    traced = []

    def run(factor, size=3):
        def scaled(tree):
            traced.append(factor)
            return factor * tree["x"]

        return jax.jit(lambda x: traced_once(scaled, f"times {factor}", {"x": x}))(jnp.arange(size)).tolist()

    before = set(home("compiled").glob("trace-*"))
    assert (run(2), run(2), run(3), run(2, 2)) == ([0, 2, 4], [0, 2, 4], [0, 3, 6], [0, 2]) and traced == [2, 3, 2]
    for file in set(home("compiled").glob("trace-*")) - before:
        file.write_bytes(file.read_bytes()[:-9])
    assert run(3) == run(3) == [0, 3, 6] and traced == [2, 3, 2, 3]
