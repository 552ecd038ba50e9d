"""Every job beside its peer, as one table: python -m benchmarks [NAME ...]

Each benchmark has a process of its own, and first checks that both sides agree.
"""

import argparse
import os
import subprocess
import sys
import tempfile

NAMES = (
    "deepid_step",
    "triplet_loss",
    "triplet_step",
    "backbone_step",
    "eigenfaces",
    "search",
    "preference_fit",
    "photographs",
    "style",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--lfw", help="for photographs: an LFW folder")
    parser.add_argument("--peers", default=sys.executable, help="for photographs: a Python with the other face tools")
    parser.add_argument("--scrfd", help="for photographs: an SCRFD detector's ONNX file")
    parser.add_argument("--pictures", nargs=2, metavar=("CONTENT", "STYLE"), help="for style")
    given = parser.parse_args()
    inputs = {
        "photographs": given.lfw and given.scrfd and [[given.lfw, given.peers, given.scrfd]],
        "style": given.pictures and [[*given.pictures, size] for size in ("256", "512")],
    }
    print("| Job | facejax | Fastest peer | Ratio | Compiling | Peak memory |\n|---|---|---|---|---|---|", flush=True)
    failed = False
    for name in given.names or NAMES:
        if not (runs := inputs.get(name, [[]])):
            print(f"Left out {name}, which needs inputs; see --help.", file=sys.stderr)
        for arguments in runs or []:
            with tempfile.TemporaryDirectory() as empty:  # So that compiling is timed, not loading from the cache.
                command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
                failed |= bool(subprocess.call(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": empty}))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
