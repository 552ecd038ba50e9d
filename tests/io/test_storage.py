import bz2
import hashlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from facejax import FacejaxError
from facejax.io import checkpoints
from facejax.io.atomic import staged, write_text
from facejax.io.downloads import Download, fetch, needing

WEIGHTS = b"weights" * 1000
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = {"/packed.bz2": bz2.compress(WEIGHTS), "/wrong": b"other"}.get(self.path, WEIGHTS)
        self.send_response(404 if "missing" in self.path else 200)
        for name, value in {"Content-Length": len(body), "ETag": f'"{SHA256}"', "X-Repo-Commit": "0" * 40}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body[:100] if self.path == "/cut" else body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEJAX_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.mark.parametrize("name", ["plain", "packed.bz2"])
def test_a_download_is_made_once(server, name):
    assert fetch(Download("w.dat", SHA256, f"{server}/{name}")).read_bytes() == WEIGHTS
    assert fetch(Download("w.dat", SHA256, f"{server}/missing")).read_bytes() == WEIGHTS


def test_a_failed_download_does_not_blame_an_error_that_its_caller_is_handling(server):
    try:
        raise KeyError("unrelated")
    except KeyError:
        with pytest.raises(FacejaxError, match="wrong SHA-256"):
            fetch(Download("w.dat", SHA256, f"{server}/wrong"))


@pytest.mark.parametrize("name", ["missing", "wrong", "cut"])
def test_a_failed_download_says_which_file_goes_where_and_leaves_nothing(server, tmp_path, name):
    with pytest.raises(FacejaxError, match=str(tmp_path / "models" / "w.dat")):
        fetch(Download("w.dat", SHA256, f"{server}/{name}"))
    assert not list((tmp_path / "models").iterdir())


def test_a_download_from_the_hub(server, tmp_path, python):
    script = "import sys; from facejax.io.downloads import *; fetch(Download(*sys.argv[1:]))"
    hub = {
        "HF_ENDPOINT": server,
        "HF_HUB_OFFLINE": "0",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_ETAG_TIMEOUT": "30",  # An inherited one may be longer than the hub's HTTP client can wait.
    }
    python("-c", script, "w.dat", SHA256, "hf:makers/net", **hub)
    assert [path.read_bytes() for path in (tmp_path / "models").iterdir()] == [WEIGHTS]
    errors = python("-c", script, "x.dat", SHA256, "hf:makers/missing", status=1, **hub).stderr
    assert "put it at" in errors and "(HTTP 404 Not Found)" in errors
    with socket.socket() as closed:  # Bound, but not listening.
        closed.bind(("127.0.0.1", 0))
        hub["HF_ENDPOINT"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        errors = python("-c", script, "x.dat", SHA256, "hf:makers/net", status=1, **hub).stderr
    assert "(Connection refused)" in errors and "Retrying" not in errors


def test_a_file_of_the_users_is_checked_and_kept(tmp_path):
    (tmp_path / "w.dat").write_bytes(b"other")
    with pytest.raises(FacejaxError, match="wrong SHA-256"):
        fetch(Download("w.dat", SHA256, "nowhere"), tmp_path)
    assert (tmp_path / "w.dat").read_bytes() == b"other"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), staged(tmp_path / "file") as draft:
        draft.write_text("ha")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("call", ["mkdir", "fsync", "replace", "rmdir"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_ctrl_c_at_any_step_of_a_write_leaves_a_whole_file_and_no_draft(tmp_path, monkeypatch, call, moment):
    (tmp_path / "file").write_text("old")
    original = getattr(os, call)

    def interrupted(target, *arguments, **options):
        if target == tmp_path:
            return original(target, *arguments, **options)
        monkeypatch.undo()
        if moment == "after":
            original(target, *arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_text(tmp_path / "file", "new")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
    assert (tmp_path / "file").read_text() in ("old", "new")


@pytest.mark.parametrize(("call", "number"), [("fsync", 2), ("rename", 1), ("rename", 2)])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_ctrl_c_while_a_model_is_replaced_leaves_a_whole_one(tmp_path, monkeypatch, call, number, moment):
    folder, calls = tmp_path / "model", []
    checkpoints.save(folder, {"w": np.zeros(3)}, {"value": 0})
    (folder / "notes.txt").write_text("mine")
    original = getattr(os, call)

    def interrupted(*arguments):
        if call == "fsync" or folder in arguments:  # Orbax renames things too.
            calls.append(arguments)
            if len(calls) == number:
                if moment == "after":
                    original(*arguments)
                raise KeyboardInterrupt
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, call, interrupted)
        checkpoints.save(folder, {"w": np.ones(3)}, {"value": 1}, overwrite=True)
    assert list(tmp_path.iterdir()) == [folder]
    assert (folder / "notes.txt").read_text() == "mine"
    assert checkpoints.restore(folder, {"w": np.zeros(3)})["w"].tolist() == [checkpoints.describe(folder)["value"]] * 3


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_read_only_files_of_the_users_stay_beside_a_replaced_model():
    script = """if True:
        import os, pathlib, numpy
        from facejax.io.checkpoints import save
        save(pathlib.Path("warm"), {"w": numpy.zeros(3)}, {})  # Another user may be unable to import.
        if os.getuid() == 0:  # Root ignores permissions.
            os.chown(".", 1, 1)
            os.setuid(1)
        model = pathlib.Path("model")
        save(model, {"w": numpy.zeros(3)}, {})
        (model / "kept").mkdir()
        (model / "kept" / "notes.txt").write_text("mine")
        (model / "kept" / "notes.txt").chmod(0o400)
        (model / "kept").chmod(0o500)
        save(model, {"w": numpy.ones(3)}, {"value": 1}, overwrite=True)
    """
    with tempfile.TemporaryDirectory() as name:  # Only its owner can reach pytest's folder.
        subprocess.run([sys.executable, "-c", script], cwd=name, check=True)
        assert sorted(path.name for path in Path(name).iterdir()) == ["model", "warm"]
        assert Path(name, "model", "kept", "notes.txt").read_text() == "mine"
        assert checkpoints.describe(Path(name, "model"))["value"] == 1


def test_checkpoints_keep_the_newest_and_refuse_another_shape_or_format(tmp_path):
    for step in (9, 10):
        checkpoints.save_step(tmp_path, step, {"w": np.full(3, step, np.float32)})
    assert checkpoints.saved_steps(tmp_path) == [10]
    assert checkpoints.restore(tmp_path / "10", {"w": np.zeros(3, np.float32)})["w"].tolist() == [10] * 3
    with pytest.raises(FacejaxError, match="another network"):
        checkpoints.restore(tmp_path / "10", {"w": np.zeros(4, np.float32)})
    (tmp_path / "10" / "facejax.json").write_text('{"format": 99}')
    with pytest.raises(FacejaxError, match="format 99"):
        checkpoints.describe(tmp_path / "10")


def test_a_failed_download_gives_the_status_and_names_every_missing_file(server, tmp_path):
    wanted, there, absent = (Download(name, SHA256, f"{server}/missing") for name in ("a.dat", "b.dat", "c.dat"))
    there.path.parent.mkdir()
    there.path.touch()
    with pytest.raises(FacejaxError, match="HTTP 404 Not Found") as failure, needing(wanted, there, absent):
        fetch(wanted)
    assert [str(failure.value).count(f"at {one.path}") for one in (wanted, there, absent)] == [1, 0, 1]


def test_saving_over_a_folder_or_a_step_keeps_the_users_files(tmp_path):
    for name in ("2019/holiday.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    checkpoints.save_step(tmp_path, 1, {"w": np.zeros(3)})
    (tmp_path / "1" / "README").write_text("mine")
    checkpoints.save(tmp_path / "1", {"w": np.ones(3)}, {}, overwrite=True)
    assert (tmp_path / "1").stat().st_mode & 0o077 == 0
    checkpoints.save_step(tmp_path, 3000, {"w": np.zeros(3)})
    checkpoints.remove_steps(tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"] * 3


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "me.csv").touch(0o600)
    write_text(tmp_path / "me.csv", "new")
    assert (tmp_path / "me.csv").stat().st_mode & 0o777 == 0o600
