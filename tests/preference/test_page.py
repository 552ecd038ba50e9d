import http.client
import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import facejax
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
    with facejax.rating_server(folder / "faces", folder / "me.csv", features="pixels") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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


@pytest.fixture
def browser(tmp_path):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "headless",
        "no-sandbox",
        "disable-gpu",
        "disable-quic",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "no-first-run",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def test_killing_the_server_midway_loses_no_choice(browser, folder):
    @contextmanager
    def serving():
        command = [
            sys.executable,
            "-m",
            "facejax",
            "rate",
            folder / "faces",
            "-o",
            folder / "me.csv",
            "--features=pixels",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                browser.get(process.stdout.readline().strip())
                yield
            finally:
                process.kill()

    def showing():
        WebDriverWait(browser, 60, 0.02).until(
            lambda _: browser.execute_script("return document.body.dataset.ready") == "yes"
        )
        return browser.execute_script("return [...document.images].map(image => +image.getAttribute('src'))")

    def press(key):
        pair = showing()
        ActionChains(browser).send_keys(key).perform()
        showing()
        return pair

    with serving():
        expected = [press(Keys.LEFT), press(Keys.RIGHT)[::-1]]
        press(Keys.DOWN)
        undone = press(Keys.RIGHT)
        press(Keys.UP)
        assert showing() == undone
        browser.find_element("id", "first").click()
        expected.append(undone)
        showing()
        browser.save_screenshot(str(folder / "page.png"))
    press(Keys.LEFT)
    assert "No answer" in browser.find_element("id", "message").text
    assert read_choices(folder / "me.csv", NAMES).tolist() == expected
    with serving():
        expected.append(press(Keys.LEFT))
        assert browser.find_element("id", "count").text == "4 of 200 choices saved"
    assert read_choices(folder / "me.csv", NAMES).tolist() == expected
    assert len({frozenset(pair) for pair in expected}) == 4
