"""Every test works under a FACEJAX_HOME of its own, and downloads nothing.

Tests on real photographs run when FACEJAX_TEST_DATA names a folder with `data/` and `models/`.
The longest run when FACEJAX_TEST_LONG is set.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image
from safetensors.numpy import save_file

import facejax
from facejax.cli.main import main
from facejax.data.demo import demo_source
from facejax.data.faceset import prepare
from facejax.detection.align import head_crop
from facejax.detection.yunet_network import YUNET, YuNetNetwork
from facejax.home import home
from facejax.interop.dlib import DLIB_RESNET
from facejax.io.images import read_image
from facejax.recognition.pretrained import SFACE

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
ROOT = Path(__file__).parent.parent
REAL = Path(os.environ["FACEJAX_TEST_DATA"]).resolve() if os.environ.get("FACEJAX_TEST_DATA") else None
TORCHVISION = {
    "vgg16": [[0, 2], [5, 7], [10, 12, 14], [17, 19, 21], [24, 26, 28]],
    "vgg19": [[0, 2], [5, 7], [10, 12, 14, 16], [19, 21, 23, 25], [28, 30, 32, 34]],
}
SMALL = {
    "deepid": [
        "--config.model.patches=1,4",
        "--config.train.steps=60",
        "--config.train.batch_size=32",
        "--config.verifier.steps=20",
    ],
    "triplet": ["--config.train.steps=60", "--config.train.people=8", "--config.pair_head.steps=20"],
    "eigenfaces": [],
}


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not os.environ.get("FACEJAX_TEST_LONG"):
        pytest.skip("among the longest tests, which FACEJAX_TEST_LONG=1 runs")


def pytest_terminal_summary(terminalreporter):
    """For each reason to skip, the files and how many of their tests. `-rs` lists every test."""
    by_reason = {}
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        by_reason.setdefault(reason, Counter())[Path(report.fspath).stem.removeprefix("test_")] += 1
    for reason, files in sorted(by_reason.items()):
        where = ", ".join(f"{name} {count}" for name, count in sorted(files.items()))
        terminalreporter.write_line(f"Skipped {files.total()}: {reason} ({where})")


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that parallel workers share."""
    return (
        tmp_path_factory.getbasetemp().parent if "PYTEST_XDIST_WORKER" in os.environ else tmp_path_factory.getbasetemp()
    )


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACEJAX_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        home("models").mkdir()
        weights = f"face_recognition_models/models/{DLIB_RESNET.name}"
        shutil.copy(metadata.distribution("face_recognition_models").locate_file(weights), home("models"))
        if REAL:
            for download in (YUNET, SFACE):
                shutil.copy(REAL / "models" / download.name, home("models"))
        else:  # No package has YuNet's weights, so it sees no face. A test's own processes need `--aligned`.
            patch.setattr(YuNetNetwork, "_run", lambda *_: [])
        patch.setenv("FACEJAX_MODEL", "" if REAL else "dlib")  # No package has SFace's weights.
        jax.config.update("jax_compilation_cache_dir", None)  # Importing `benchmarks` has set it, to the real home.
        facejax.speed_up()
        yield


@pytest.fixture(scope="session")
def real():
    if not REAL:
        pytest.skip("needs real photographs and weights: see FACEJAX_TEST_DATA in docs/contributing.md")
    return REAL / "data"


@pytest.fixture(scope="session")
def scrfd(real):
    return real.parent / "models" / "scrfd_2.5g_kps.onnx"


@pytest.fixture(scope="session")
def lfw(real):
    """The path of a person's n-th LFW photograph."""
    return lambda name, number: real / "lfw" / "lfw-deepfunneled" / name / f"{name}_{number:04}.jpg"


@pytest.fixture(scope="session")
def demo_faces():
    return prepare(demo_source().photos, head_crop(80, 64, precut=True))


@pytest.fixture(scope="session")
def orl(tmp_path_factory):
    """The demo faces as a folder of people."""
    folder = tmp_path_factory.mktemp("orl")
    for photo in demo_source().photos:
        (folder / photo.person).mkdir(exist_ok=True)
        Image.fromarray(read_image(photo.content())[..., 0]).save(folder / photo.name)
    return folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and give its JSON lines and its stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        assert "Traceback" not in err
        return [json.loads(line) for line in out.splitlines() if "--json" in arguments], err

    return run


@pytest.fixture
def experiment(capsys, tmp_path, monkeypatch):
    """Run an experiment in this process, in an empty folder, and give its stderr. Settings are `KEY=VALUE`."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments, status=0):
        flags = [str(one) if str(one).startswith("--") else f"--config.{one}" for one in arguments]
        monkeypatch.setattr(sys, "argv", [name, *flags])
        with pytest.raises(SystemExit) as end:
            runpy.run_path(str(ROOT / "experiments" / f"{name}.py"), run_name="__main__")
        err = capsys.readouterr().err
        assert end.value.code == status and "Traceback" not in err, err
        return err

    return run


@pytest.fixture(scope="session")
def python():
    """Run Python in a process of its own, and require this exit status."""

    def run(*arguments, status=0, cwd=None, **environment):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def small_command():
    return lambda name, folder: ["-m", f"experiments.{name}", "--workdir", str(folder), *SMALL[name]]


@pytest.fixture(scope="session")
def finished_run(python, small_command, common):
    """The folder of a short run of an experiment, made once."""
    root = common / "runs"

    def run(name):
        with FileLock(common / f"{name}.lock"):
            if not (root / name / "results.json").exists():
                python(*small_command(name, root / name), JAX_DISABLE_MOST_OPTIMIZATIONS="1")
        return root / name

    return run


@pytest.fixture(autouse=True)
def compile_quickly(request, monkeypatch):
    """The slow tests take a few small steps, so most of their time is the compiler's. Here it optimises less."""
    quickly = bool(request.node.get_closest_marker("slow") or request.node.get_closest_marker("compiles"))
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(int(quickly)))
    if quickly != jax.config.read("jax_disable_most_optimizations"):
        jax.clear_caches()  # Or programs of both kinds would be mixed.
        jax.config.update("jax_disable_most_optimizations", quickly)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def onnx_file(tmp_path):
    """Write a graph in ONNX's text syntax, with these arrays as its weights, and give its path."""

    def write(text, name="net.onnx", opset=18, **weights):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> net {text}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), key) for key, x in weights.items())
        (tmp_path / name).parent.mkdir(exist_ok=True)
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def face_onnx(onnx_file):
    """Write a small network with random weights, from faces of this shape to 32 numbers. `start` makes a of x."""

    def write(name="net.onnx", shape="N,3,112,112", start="a = Identity(x)", kind="float", **constants):
        rng = np.random.default_rng(0)
        weights = {"kernel": rng.normal(0, 0.1, (8, 3, 8, 8)), "dense": rng.normal(0, 0.1, (32, 8 * 14 * 14))}
        text = f"""({kind}[{shape}] x) => (float[N,32] y) {{
            {start}
            b = Conv<strides=[8,8]>(a, kernel)
            c = Tanh(b)
            d = Flatten(c)
            y = Gemm<transB=1>(d, dense)
        }}"""
        return onnx_file(text, name, **{key: np.float32(x) for key, x in (weights | constants).items()})

    return write


@pytest.fixture(scope="session")
def narrow_vgg(tmp_path_factory):
    """Files in timm's layout, with few channels and random weights, by the network's name."""
    rng, files = np.random.default_rng(0), {}
    for name, blocks in TORCHVISION.items():
        tensors, inputs = {}, 3
        for width, numbers in zip((6, 8, 10, 12, 12), blocks, strict=True):
            for number in numbers:
                tensors[f"features.{number}.weight"] = rng.normal(0, (2 / 9 / inputs) ** 0.5, (width, inputs, 3, 3))
                tensors[f"features.{number}.bias"], inputs = rng.normal(0.1, 0.1, width), width
        files[name] = tmp_path_factory.mktemp("vgg") / "model.safetensors"
        save_file({key: value.astype(np.float32) for key, value in tensors.items()}, files[name])
    return files


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    """A headless browser that can look up no host's name."""
    from selenium import webdriver

    if request.param == "firefox":
        program, driver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
        options, start, service = webdriver.FirefoxOptions(), webdriver.Firefox, webdriver.FirefoxService
        options.add_argument("-headless")
        options.set_preference("network.dns.disabled", True)
    else:
        program, driver = shutil.which("chromium"), shutil.which("chromedriver")
        options, start, service = webdriver.ChromeOptions(), webdriver.Chrome, webdriver.ChromeService
        quiet = "disable-quic disable-background-networking disable-component-update disable-sync no-first-run"
        for flag in ("headless", "disable-gpu", *quiet.split()):
            options.add_argument(f"--{flag}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # It will not start as root otherwise.
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if not (program and driver):
        pytest.skip(f"needs {request.param} and its driver")
    options.binary_location = program
    with start(options, service(driver)) as opened:
        yield opened
