"""The rating page in real browsers."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.rating import answer, serving
from facejax.preference import choice_file
from facejax.preference.choices import read_choices

NAMES = ["#x.pgm", "=1+1.pgm", "a, b.pgm", "c;d.pgm", "e.pgm", "é.pgm"]


class Rater:
    """Somebody at the page, with a folder of six faces."""

    def __init__(self, browser, folder):
        self.browser, self.faces, self.file = browser, folder / "my faces", folder / "Ada's choices.csv"

    @contextmanager
    def sitting(self):
        with serving(self.faces, self.file, features="pixels") as server:
            self.browser.get(server.url)
            self.wait()
            yield server

    @contextmanager
    def command(self):
        command = [sys.executable, "-m", "facejax", "rate", self.faces, "-o", self.file, "--features=pixels"]
        command.append("--aligned")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                self.browser.get(process.stdout.readline().strip())
                yield process
            finally:
                process.kill()

    def wait(self, until=None):
        def ready():
            return self.browser.execute_script("return document.body.dataset.ready") == "yes"

        WebDriverWait(self.browser, 60, 0.02).until(lambda _: (until or ready)())

    def showing(self):
        self.wait()
        return self.browser.execute_script("return [...document.images].map(image => +image.getAttribute('src'))")

    def press(self, key):
        """Give the pair that the key was pressed on."""
        pair = self.showing()
        ActionChains(self.browser).send_keys(key).perform()
        self.wait()
        return pair

    def find(self, name):
        return self.browser.find_element("id", name)

    def saved(self):
        return read_choices(self.file, NAMES).tolist()


@pytest.fixture
def rater(browser, orl, tmp_path):
    rater = Rater(browser, tmp_path)
    rater.faces.mkdir()
    for person, name in enumerate(NAMES, 1):
        shutil.copy(orl / f"s{person}" / "1.pgm", rater.faces / name)
    return rater


def fail(*_):
    raise OSError("No space left on device")


def test_a_choice_in_a_stale_tab_is_said_not_to_be_saved(rater, browser):
    with rater.sitting() as server:
        stale = browser.current_window_handle
        browser.switch_to.new_window("tab")
        browser.get(server.url)
        chosen = rater.press(Keys.LEFT)
        browser.close()
        browser.switch_to.window(stale)
        rater.press(Keys.RIGHT)
        assert rater.find("message").text.startswith("Not saved")
        assert rater.saved() == [chosen]
        assert [chosen, rater.press(Keys.LEFT)] == rater.saved()
        assert rater.find("message").text == ""


def test_a_pair_that_fails_to_load_cannot_be_answered(rater):
    with rater.sitting() as server:
        faces, server.faces = server.faces, server.faces[:0]
        chosen = rater.press(Keys.LEFT)
        assert "could not be loaded" in rater.find("message").text
        assert not rater.find("pair").is_displayed()
        rater.press(Keys.LEFT)
        assert rater.saved() == [chosen] and rater.find("count").text.startswith("1 of")
        server.faces = faces
        rater.find("retry").click()
        assert [chosen, rater.press(Keys.LEFT)] == rater.saved()


def test_a_double_click_is_one_choice(rater, browser):
    with rater.sitting():
        pair = rater.showing()
        ActionChains(browser).double_click(rater.find("first")).perform()
        rater.wait()
        # The second click of a slow one, which comes when the next pair is ready.
        browser.execute_script("arguments[0].dispatchEvent(new MouseEvent('click', {detail: 2}))", rater.find("first"))
        rater.wait()
        assert rater.saved() == [pair]


def test_a_press_as_the_next_pair_appears_is_not_a_choice(rater, browser):
    with rater.sitting():
        script = """const first = document.getElementById('first');
            new MutationObserver((_, observer) => { observer.disconnect(); setTimeout(() => first.click()) })
                .observe(first, {childList: true})"""
        browser.execute_script(script)
        assert [rater.press(Keys.LEFT)] == rater.saved()


def test_holding_enter_is_one_choice(rater, browser):
    with rater.sitting():
        pair = rater.showing()
        browser.execute_script("arguments[0].focus()", rater.find("first"))
        for repeat in (False, True, True):
            if browser.name == "firefox":  # Its driver makes a repeat of a key that is down already.
                ActionChains(browser).key_down(Keys.ENTER).perform()
            else:
                key = {"key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13, "autoRepeat": repeat}
                browser.execute_cdp_cmd("Input.dispatchKeyEvent", {"type": "keyDown", **key})
            rater.wait()
        ActionChains(browser).key_up(Keys.ENTER).perform()
        assert rater.saved() == [pair]


def test_undo_takes_back_a_skip_and_then_the_choice(rater):
    with rater.sitting():
        chosen, skipped = rater.press(Keys.LEFT), rater.press(Keys.DOWN)
        rater.press(Keys.UP)
        assert (rater.showing(), rater.saved()) == (skipped, [chosen])
        rater.press(Keys.UP)
        assert (rater.showing(), rater.saved()) == (chosen, [])
        assert not rater.find("undo").is_enabled()


def test_skipped_pairs_stay_skipped_after_a_restart(rater):
    with rater.sitting():
        skipped = [set(rater.press(Keys.DOWN)) for _ in range(2)]
    with rater.sitting() as server:
        assert set(rater.showing()) not in skipped
        answer(server, lambda *_: "first", 200)
    assert len(rater.saved()) == 13 and not any(set(pair) in skipped for pair in rater.saved())


def test_undo_after_an_edit_removes_the_pair_that_it_shows(rater):
    with rater.sitting():
        first, second, third = (rater.press(Keys.LEFT) for _ in range(3))
        header, *rows = rater.file.read_text(encoding="utf-8").splitlines()
        rater.file.write_text("\r\n".join(["\ufeff" + header, "# sorted", *rows[::-1]]), encoding="utf-8")
        rater.press(Keys.UP)
        assert (rater.showing(), rater.saved()) == (third, [second, first])
        rater.file.write_text(f"{header}\n{rows[0]}\n", encoding="utf-8")
        rater.press(Keys.UP)
        assert (rater.showing(), rater.saved()) == (second, [first])
        assert rater.find("count").text.startswith("1 of")


def test_a_stalled_save_is_shown_until_it_ends(rater, browser):
    with rater.sitting() as server:
        pair = rater.showing()
        with server.lock:
            ActionChains(browser).send_keys(Keys.LEFT).perform()
            rater.wait(lambda: rater.find("message").text.startswith("Not saved yet"))
            ActionChains(browser).send_keys(Keys.RIGHT).perform()
            assert rater.find("count").text.startswith("0 of")
        rater.wait()
        assert (rater.saved(), rater.find("message").text) == ([pair], "")


def test_a_failed_save_is_shown_and_can_be_repeated(rater, monkeypatch):
    with rater.sitting():
        with monkeypatch.context() as patch:
            patch.setattr(choice_file, "write_text", fail)
            pair = rater.press(Keys.LEFT)
        assert rater.find("message").text == "Not saved: No space left on device"
        assert (rater.press(Keys.RIGHT), rater.saved()) == (pair, [pair[::-1]])


def test_everything_is_on_the_screen_of_a_phone_held_sideways(rater, browser, monkeypatch):
    with rater.sitting():
        size = browser.get_window_size()
        frame = browser.execute_script("return outerHeight - innerHeight")
        browser.set_window_size(568, 280 + frame)
        monkeypatch.setattr(choice_file, "write_text", fail)
        rater.press(Keys.LEFT)
        script = """return innerHeight <= 320 && [...document.querySelectorAll('#pair, #skip, #count, #message')]
            .map(one => [one, one.getBoundingClientRect()])
            .filter(([one, box]) => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight
                && box.left >= 0 && box.right <= innerWidth && one.scrollHeight <= one.clientHeight + 1).length"""
        visible = browser.execute_script(script)
        browser.set_window_size(**size)
    assert visible == 4


def test_a_small_folder_ends_at_its_last_pair(rater, browser):
    with rater.sitting() as server:
        assert rater.find("count").text == "0 of 15 choices saved"
        answer(server, lambda *_: "first", 13)
        browser.refresh()
        rater.press(Keys.DOWN)
        rater.press(Keys.LEFT)
        assert rater.find("count").text == "14 of 14 choices saved"
        assert "No pair is left" in rater.find("message").text


def test_a_removed_photograph_blocks_neither_the_restart_nor_training(rater, experiment):
    with rater.sitting() as server:
        answer(server, lambda *_: "first", 9)
    before, gone = rater.saved(), rater.saved()[0][0]
    kept = sum(gone not in pair for pair in before)
    (rater.faces / NAMES[gone]).unlink()
    with rater.sitting():
        assert rater.find("count").text == f"{kept} of 10 choices saved"
        rater.press(Keys.LEFT)
    assert rater.saved()[:-1] == before
    told = experiment("preference", f"data={rater.faces}", f"choices={rater.file}", "features=pixels")
    assert f"Passed over {9 - kept} choices" in told


def test_a_killed_server_loses_no_choice_and_the_printed_command_trains(rater, experiment, tmp_path):
    with rater.command():
        expected = [rater.press(Keys.LEFT), rater.press(Keys.RIGHT)[::-1]]
    rater.press(Keys.LEFT)
    assert "may not have been saved" in rater.find("message").text
    with rater.command() as process:
        expected.append(rater.press(Keys.LEFT))
        assert rater.find("count").text == "3 of 15 choices saved"
        process.send_signal(signal.SIGTERM)
        printed = process.communicate()[1].partition("Train on them: python")[2]
    assert rater.saved() == expected
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {printed}"], capture_output=True, text=True).stdout
    assert words.startswith("-m\nexperiments.preference\n")
    experiment("preference", *words.splitlines()[2:])
    assert len(list(tmp_path.glob("runs/*/model"))) == 1
