import http.client
import json
import shutil
from contextlib import closing

import pytest

import facejax
from benchmarks.rating import serving
from facejax.preference.choices import read_choices

NAMES = ["#x.pgm", "=1+1.pgm", "a, b.pgm", "c;d.pgm", "e.pgm", "é.pgm"]


@pytest.fixture
def folder(orl, tmp_path):
    (tmp_path / "faces").mkdir()
    for person, name in enumerate(NAMES, 1):
        shutil.copy(orl / f"s{person}" / "1.pgm", tmp_path / "faces" / name)
    return tmp_path


@pytest.fixture
def server(folder):
    with serving(folder / "faces", folder / "me.csv", features="pixels") as server:
        yield server


def ask(server, path, body=None, **headers):
    with closing(http.client.HTTPConnection(server.host)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        return connection.getresponse().status


def test_other_sites_can_neither_read_nor_post(server, folder):
    base, choice = f"/{server.token}/", {"turn": server.session.state()["turn"], "action": "first"}
    assert server.server_address[0] == "127.0.0.1"
    for path in ("/", "/0", "/guess/0", f"{base}6", f"{base}-1", f"{base}../me.csv", f"{base}e.pgm"):
        assert ask(server, path) == 404
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}):
        assert ask(server, f"{base}0", **headers) == ask(server, f"{base}act", choice, **headers) == 404
    assert ask(server, "/act", choice) == 404
    assert len(read_choices(folder / "me.csv", NAMES)) == 0
    assert [ask(server, f"{base}0"), ask(server, f"{base}act", choice), ask(server, f"{base}act", choice)] == [
        200,
        200,
        409,
    ]
    assert len(read_choices(folder / "me.csv", NAMES)) == 1


def test_awkward_names_survive_and_stay_text(server, folder):
    chosen = []
    while (state := server.session.state())["pair"]:
        chosen.append(state["pair"][::-1])
        server.session.act(state["turn"], "second")
    assert read_choices(folder / "me.csv", NAMES).tolist() == chosen
    assert len(chosen) == 15
    text = (folder / "me.csv").read_text(encoding="utf-8")
    assert text.count("=1+1") == text.count("./=1+1") == 5
    with (
        pytest.raises(facejax.FacejaxError, match="in use"),
        facejax.rating_server(folder / "faces", folder / "me.csv"),
    ):
        pass


def test_a_file_about_other_photographs_is_refused_and_left_alone(folder):
    (folder / "me.csv").write_text("x.jpg,y.jpg,0\n")
    with (
        pytest.raises(facejax.FacejaxError, match="other photographs"),
        serving(folder / "faces", folder / "me.csv", features="pixels"),
    ):
        pass
    assert {path.name for path in folder.glob("me.*")} == {"me.csv"}


@pytest.mark.parametrize("text", ['{"mine": 1}', "notes", '{"facejax_rate_format": 2}'])
def test_a_file_in_the_records_place_is_not_replaced(folder, text):
    (folder / "me.csv.json").write_text(text)
    with (
        pytest.raises(facejax.FacejaxError, match=r"me\.csv\.json"),
        serving(folder / "faces", folder / "me.csv", features="pixels"),
    ):
        pass
    assert (folder / "me.csv.json").read_text() == text


def test_deleting_the_choices_starts_afresh(folder):
    for _ in range(2):
        with serving(folder / "faces", folder / "me.csv", features="pixels") as server:
            assert server.session.state()["goal"] == 15
            server.session.act(server.session.state()["turn"], "skip")
        (folder / "me.csv").unlink()


def test_undo_reaches_choices_that_have_no_record(folder):
    (folder / "me.csv").write_text("e.pgm,é.pgm,1\n", encoding="utf-8")
    with serving(folder / "faces", folder / "me.csv", features="pixels") as server:
        assert server.session.act(server.session.state()["turn"], "undo")
        state = server.session.state()
        assert (state["pair"], state["done"], state["can_undo"]) == ([4, 5], 0, False)
