import json
import signal
from functools import partial

import jax
import numpy as np
import pytest
from PIL import Image

import facejax
from facejax.cli.main import main
from facejax.style.demo import demo_content, demo_style

pytestmark = pytest.mark.compiles
CONTENT, STYLE = demo_content(), demo_style(96)
SMALL = {"size": 48, "steps": 25, "content_layers": ["relu2_1"], "style_layers": ["relu1_1", "relu2_1"]}


@pytest.fixture
def stylize(narrow_vgg):
    return partial(facejax.stylize, weights=str(narrow_vgg["vgg16"]), **SMALL)


@pytest.fixture
def command(narrow_vgg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(CONTENT).save("content.png")
    Image.fromarray(STYLE).save("style.png")
    small = [
        "--size=48",
        "--steps=25",
        "--content-layers=relu2_1",
        "--style-layers=relu1_1,relu2_1",
        f"--weights={narrow_vgg['vgg16']}",
    ]
    return lambda *flags: main(["stylize", "content.png", "style.png", "-o", "out.png", *small, *flags])


@pytest.mark.parametrize("settings", [{}, {"optimiser": "adam"}, {"preset": "textbook", "learning_rate": 0.005}])
def test_every_optimiser_lowers_the_loss(stylize, settings):
    losses = [entry["loss"] for entry in stylize(CONTENT, STYLE, **settings).history]
    assert losses[-1] < 0.8 * losses[0]


def test_an_odd_size_and_a_grey_image_with_its_own_colours(stylize):
    grey = Image.fromarray(CONTENT).convert("L").resize((800, 531))
    result = stylize(grey, STYLE, size=0, steps=2, scales=2, original_colours=True)
    assert result.image.shape == (531, 800, 3)
    assert [entry["size"] for entry in result.history] == [400, 400, 800, 800]
    assert np.isfinite([entry["loss"] for entry in result.history]).all()
    assert np.ptp(result.image, axis=2).max() == 0 < np.abs(result.image[..., 0] - np.asarray(grey, int)).mean()


def test_blend_weights_choose_among_styles(stylize):
    red, blue = (np.full((40, 40, 3), colour, np.uint8) for colour in ((220, 30, 30), (30, 30, 220)))
    redness = [
        np.mean(stylize(CONTENT, [red, blue], blend=blend).image @ (1, 0, -1)) for blend in ((1, 0), (1, 1), (0, 5))
    ]
    assert redness[0] > redness[1] + 10 > redness[2] + 20


def test_the_start_is_seeded_noise_or_any_image(stylize, tmp_path):
    a, again, b = (stylize(CONTENT, STYLE, init="noise", seed=seed, steps=1).image for seed in (1, 1, 2))
    assert np.array_equal(a, again) and not np.array_equal(a, b)
    Image.new("RGB", (9, 9), (10, 200, 30)).save(tmp_path / "start.png")
    assert (stylize(CONTENT, STYLE, init=str(tmp_path / "start.png"), steps=1).image == (10, 200, 30)).all()


def test_it_stops_on_convergence(stylize):
    result = stylize(CONTENT, STYLE, steps=1000)
    assert result.outcome == "converged" and len(result.history) < 200


def test_ctrl_c_keeps_the_best_picture_and_resumes_exactly(stylize, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with Ctrl-C ignored.
    settings = {"size": 200, "steps": 8, "scales": 2}
    stopped = stylize(
        CONTENT,
        STYLE,
        **settings,
        checkpoint=tmp_path,
        image_every=11,
        on_image=lambda *_: signal.raise_signal(signal.SIGINT),
    )
    assert (stopped.outcome, len(stopped.history), stopped.image.shape) == ("interrupted", 11, (200, 171, 3))
    with pytest.raises(facejax.FacejaxError, match="other images or settings"):
        stylize(CONTENT, STYLE[::-1], **settings, checkpoint=tmp_path)
    resumed, unbroken = stylize(CONTENT, STYLE, **settings, checkpoint=tmp_path), stylize(CONTENT, STYLE, **settings)
    assert resumed.history == unbroken.history
    assert np.array_equal(resumed.image, unbroken.image)


def test_the_command_writes_intermediate_images_and_cleans_up(command, tmp_path):
    assert command("--save-every=10", "--tolerance=0") == 0
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out-step10.png", "out-step20.png", "out.png"]


def test_divergence_writes_the_best_picture_and_says_why(command, capsys):
    assert command("--optimiser=descent", "--learning-rate=50") == 2
    assert "diverged" in capsys.readouterr().err
    assert np.abs(np.asarray(Image.open("out.png"), int) - Image.fromarray(CONTENT).resize((41, 48))).mean() < 3


@pytest.mark.parametrize(
    "flags", [["--size=9"], ["--size=99999"], ["--blend=1,2"], ["-o", "content.png"], ["-o", "out.txt"]]
)
def test_bad_settings_are_refused(command, capsys, flags):
    assert command(*flags) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_the_experiment_needs_no_images(python, narrow_vgg, tmp_path):
    python(
        "-m",
        "experiments.style",
        "--workdir",
        tmp_path,
        "--config.size=48",
        "--config.steps=20",
        f"--config.weights={narrow_vgg['vgg16']}",
    )
    assert json.loads((tmp_path / "results.json").read_text())["steps"] == 20
    assert (tmp_path / "report.html").read_text().count("data:image/") >= 5


def test_the_start_image_is_never_the_output(command, tmp_path, capsys):
    Image.fromarray(STYLE).save("out.png")
    assert command("--init=out.png") == 2
    assert "destroy an input" in capsys.readouterr().err
    assert np.array_equal(Image.open("out.png"), STYLE)


def test_the_users_files_beside_the_output_are_kept(command, tmp_path):
    mine = [tmp_path / name for name in ("out.png.resume/cv.txt", "out.png.resume/7/a.jpg", "out-step10.png")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert command("--save-every=10", "--tolerance=0") == 0
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert sorted(path.name for path in (tmp_path / "out.png.resume").iterdir()) == ["7", "cv.txt"]
    assert Image.open("out-step10-2.png").size == (41, 48)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU has memory of its own")
def test_a_picture_that_will_not_fit_is_refused_with_a_size_that_will(command, capsys, monkeypatch):
    monkeypatch.setattr("facejax.style.memory.free_memory", lambda: 2_000_000)
    assert command("--size=4096") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "GB of memory" in line
    assert command(f"--size={line.split()[-1]}", "--steps=1", "--scales=1") == 0
