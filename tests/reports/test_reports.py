import json
import re
import shlex
import shutil
from html import unescape

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from facejax.evaluation.baselines import pixel_rank_1

pytestmark = pytest.mark.compiles
PEOPLE = ["山田 太郎", "<b>Ada", "Maria_" + "Wolfeschlegelsteinhausen" * 5]


def words(folder):
    return unescape(re.sub("<[^>]*>", " ", (folder / "report.html").read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", ["deepid", "triplet", "eigenfaces"])
def test_a_report_opens_with_what_was_run(finished_run, small_command, name):
    folder = finished_run(name)
    results, text = json.loads((folder / "results.json").read_text()), words(folder)
    opening = text[: text.index(shlex.join(["python", *small_command(name, folder)]))]
    assert re.search("Data .*demo.* Split .* people.* Network .* Baseline .*raw pixels", opening)
    assert f"Accuracy {results['accuracy']:.1%} (95% interval" in opening


def test_ten_people_give_a_wide_interval_and_no_rate_beyond_their_pairs(finished_run):
    folder = finished_run("triplet")
    results, text = json.loads((folder / "results.json").read_text()), words(folder)
    assert (results["people"], results["pairs"], results["tar_at_far_1e-3"]) == (10, 900, None)
    assert results["interval_high"] - results["interval_low"] > 0.08
    assert "too few pairs of two people to measure TAR at FAR 0.1%" in text and "Equal error rate" in text
    assert len(set(re.findall(r"● +(s\d+)", text))) == 10


def test_names_stay_whole_and_the_page_fits_a_phone(experiment, browser, orl, tmp_path):
    for number, person in enumerate(PEOPLE, 1):
        shutil.copytree(orl / f"s{number}", tmp_path / ("people " * 20).strip() / person)
    experiment("eigenfaces", "--workdir=run", f"data={('people ' * 20).strip()}", "aligned=true")
    browser.get((tmp_path / "run" / "report.html").as_uri())
    captions = [caption.text for caption in browser.find_elements("css selector", "figcaption div")]
    assert set(PEOPLE) <= set(captions)
    narrow = "const body = document.body; body.style.width = '320px'; return body.scrollWidth - body.clientWidth"
    assert browser.execute_script(narrow) == 0


def test_the_pixel_baseline_is_about_scikit_learns(demo_faces):
    stored = np.arange(400) % 10 < 5
    gallery, probes = demo_faces[stored], demo_faces[~stored]
    x, y = (faces.pixels()[..., 0].reshape(200, -1).astype(float) for faces in (gallery, probes))
    expected = KNeighborsClassifier(1, metric="correlation").fit(x, gallery.people).score(y, probes.people)
    assert pixel_rank_1(gallery, probes) == pytest.approx(expected, abs=0.03)
