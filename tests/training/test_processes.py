"""Two processes on loopback against one, through the experiments' own command line."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from facejax.io.checkpoints import saved_steps
from facejax.training.log import read_history
from facejax.training.processes import listening_address

# The processes exchange gradients at the address of the machine's name.
pytestmark = pytest.mark.skipif(
    not socket.gethostbyname(socket.gethostname()).startswith("127."), reason="the host name is not a loopback address"
)
# A low rate keeps Adam from growing rounding errors, which differ with the number of devices, into another run.
COMMON = ["train.steps=40", "train.learning_rate=0.001", "train.classes=16", "checkpoint_seconds=0", "crop=40,32"]
SETTINGS = {
    "deepid": [
        "model.patches=1",
        "model.widths=4,4,4,4",
        "train.batch_size=8",
        "train.similarity_weight=0.05",
        "verifier.steps=2",
    ],
    "triplet": ["model.widths=8,8", "train.people=4", "train.photographs=2", "pair_head.steps=2"],
}
STAGE = {"deepid": "patches", "triplet": "embedding"}


def command(name, folder):
    return ["-m", f"experiments.{name}", f"--workdir={folder}", *(f"--config.{x}" for x in COMMON + SETTINGS[name])]


@pytest.fixture
def start(tmp_path):
    """Start two processes. The second has a folder of its own, as on a machine that shares no disk."""
    started = []

    def start(name, *second_flags):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            flags = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"]
        for number, (folder, own) in enumerate((("first", ()), ("second", second_flags))):
            arguments = [sys.executable, *command(name, tmp_path / folder), *flags, f"--process={number}", *own]
            environment = os.environ | {"JAX_PLATFORMS": "cpu"}
            started.append(subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True))
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process, status):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == status, errors
    return errors


@pytest.mark.parametrize("name", [pytest.param("deepid", marks=pytest.mark.slow), "triplet"])
@pytest.mark.long
def test_two_processes_match_one_also_after_a_kill(name, start, python, tmp_path):
    python(*command(name, tmp_path / "alone"), JAX_PLATFORMS="cpu")
    stage, (first, second) = tmp_path / "first" / "checkpoints" / STAGE[name], start(name)
    while not saved_steps(stage) and first.poll() is None:
        time.sleep(0.01)
    second.kill()
    assert "another process has stopped" in finish(first, 2)
    resuming = f"resuming at step {saved_steps(stage)[-1]}"
    assert saved_steps(stage)[-1] < 40

    if name == "deepid":
        first, second = start(name)
        assert resuming in finish(first, 0)
        finish(second, 0)
    else:
        assert (
            resuming in python(*command(name, tmp_path / "first"), JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4").stderr
        )
    assert not (tmp_path / "second").exists()
    assert (tmp_path / "first" / "report.html").exists()
    losses, areas = [], []
    for folder in (tmp_path / "alone", tmp_path / "first"):
        losses.append([entry["loss"] for entry in read_history(folder / "checkpoints" / STAGE[name])])
        areas.append(json.loads((folder / "results.json").read_text())["auc"])
    np.testing.assert_allclose(*losses, rtol=2e-3)
    np.testing.assert_allclose(*areas, atol=2e-3)


def test_processes_with_different_settings_are_refused(start):
    for process in start("triplet", "--config.train.margin=0.5"):
        assert "differ in their settings or data" in finish(process, 2)


@pytest.mark.parametrize(
    ("host", "resolved", "listening"),
    [
        ("node0", "127.0.1.1", "[::]"),
        ("node0", "192.0.2.7", "node0"),
        ("localhost", "127.0.0.1", "localhost"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
    ],
)
def test_the_coordinator_listens_where_others_can_reach_it(monkeypatch, host, resolved, listening):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(socket.AF_INET, 0, 0, "", (resolved, 0))])
    assert listening_address(f"{host}:7000") == f"{listening}:7000"
