import json
import shutil

import numpy as np
import pytest
from PIL import Image

from facejax.cli.arguments import build_parser


@pytest.fixture
def couple(lfw, tmp_path):
    Image.fromarray(np.hstack([Image.open(lfw(name, 2)) for name in ("Abel_Pacheco", "Aaron_Sorkin")])).save(
        tmp_path / "two.png"
    )
    return tmp_path / "two.png"


def test_every_command_has_help_with_an_example_that_parses():
    parser = build_parser()
    commands = next(action.choices for action in parser._actions if action.dest == "command")
    for name, command in commands.items():
        assert parser.parse_args(command.epilog.removeprefix("example: facejax ").split()).command == name


def test_help_and_the_plain_commands_do_not_import_jax(python):
    script = "import sys, facejax.cli.main, facejax.cli.plain; facejax.annotate; print('jax' in sys.modules)"
    assert python("-c", script).stdout == "False\n"


def test_verify_exit_statuses(run, lfw, couple):
    (same,), _ = run("verify", lfw("Abel_Pacheco", 1), lfw("Abel_Pacheco", 4), "--json")
    assert same["same"] is True and same["distance"] < same["threshold"]
    run("verify", lfw("Abel_Pacheco", 1), lfw("Aaron_Sorkin", 1), status=1)
    Image.new("RGB", (300, 300)).save("blank.png")
    for photo, cause in (
        ("blank.png", "blank.png: no face"),
        (couple, "2 faces"),
        ("typo.jpg", "typo.jpg: No such file"),
    ):
        (line,) = run("verify", lfw("Abel_Pacheco", 1), photo, status=2)[1].splitlines()
        assert cause in line


def test_a_gallery_from_first_enrolment_to_forgetting(run, lfw, couple, tmp_path):
    run("enroll", "g.db", couple, "--name", "Abel", status=2)
    run("enroll", "g.db", lfw("Abel_Pacheco", 1), "--name", "Abél")
    assert run("people", "g.db", "--json")[0] == [{"name": "Abél", "photos": 1}]
    (record,), _ = run("identify", "g.db", couple, "--json", "--draw", "marked")
    assert {face["name"]: face["box"][0] < 250 for face in record["faces"]} == {"Abél": True, None: False}
    assert Image.open("marked/two.jpg").size == (500, 250)
    run("forget", "g.db", "Abél")
    assert [face["name"] for face in run("identify", "g.db", couple, "--json")[0][0]["faces"]] == [None, None]


def test_detect_gives_upright_boxes_and_never_overwrites(run, lfw, tmp_path):
    exif, upright = Image.Exif(), Image.open(lfw("AJ_Cook", 1)).crop((0, 0, 200, 250))
    exif[0x0112] = 6
    upright.save("a.png")
    upright.transpose(Image.Transpose.ROTATE_90).save("b.jpg", exif=exif, quality=95)
    before = (tmp_path / "b.jpg").read_bytes()
    (a, b), _ = run("detect", "a.png", "b.jpg", "--json", "--draw", ".")
    np.testing.assert_allclose(a["faces"][0]["box"], b["faces"][0]["box"], atol=2)
    assert np.shape(a["faces"][0]["landmarks"]) == (5, 2)
    assert (tmp_path / "b.jpg").read_bytes() == before


def test_embed_reports_a_bad_file_and_finishes_the_rest(run, orl, tmp_path):
    shutil.copytree(orl / "s1", "photos")
    (tmp_path / "photos" / "2.pgm").write_bytes(b"P5\n92 112\n255\n")
    assert "2.pgm" in run("embed", "photos", "-o", "out.npz", "--aligned", status=2)[1]
    with np.load("out.npz") as saved:
        assert saved["paths"].tolist() == [f"photos/{n}.pgm" for n in (1, *range(3, 11))]
        assert saved["embeddings"].shape == (9, 128)


def test_evaluate_gives_a_runs_figure_again(run, python, orl, tmp_path):
    rows = [f"s{p} {n} {n + 1}\ns{p} {n} s{p % 8 + 1} {n}\n" for p in range(1, 9) for n in range(1, 10)]
    (tmp_path / "pairs.txt").write_text("".join(rows))
    python(
        "-m",
        "experiments.eigenfaces",
        "--workdir=run",
        f"--config.data={orl}",
        "--config.pairs=pairs.txt",
        "--config.aligned",
    )
    (again,), _ = run("evaluate", orl, "--pairs", "pairs.txt", "--model", "run", "--aligned", "--json")
    trained = json.loads((tmp_path / "run" / "results.json").read_text())
    assert (again["accuracy"], again["auc"], again["pairs"]) == (
        trained["accuracy"],
        pytest.approx(trained["auc"]),
        144,
    )


def test_evaluate_identification(run, finished_run, orl):
    (metrics,), _ = run("evaluate", orl, "--enrolled", 30, "--model", finished_run("eigenfaces"), "--aligned", "--json")
    assert (metrics["enrolled"], metrics["known_probes"], metrics["stranger_probes"]) == (30, 270, 100)
    assert metrics["found"] < metrics["rank_1"] < metrics["rank_10"]
    assert metrics["strangers_named"] <= 0.03


def test_reconstruct_needs_eigenfaces(run, finished_run, orl):
    run("reconstruct", orl / "s1" / "6.pgm", "--model", finished_run("eigenfaces"), "--components", 20, "--aligned")
    assert Image.open("6-reconstructed.png").size == (92, 112)
    assert "only an Eigenfaces model" in run("reconstruct", orl / "s1" / "6.pgm", status=2)[1]


def test_lists_are_written_and_evaluated(run, lfw, tmp_path):
    for name in ("Abel_Pacheco", "Aaron_Sorkin"):
        shutil.copytree(lfw(name, 1).parent, f"people/{name}")
    (tmp_path / "pairs.txt").write_text(
        "Abel_Pacheco 1 2\nAaron_Sorkin 1 2\nAbel_Pacheco 1 Aaron_Sorkin 1\nAbel_Pacheco 2 Aaron_Sorkin 2"
    )
    run("lists", "people", "-o", "lists", "--test", "pairs.txt")
    assert (tmp_path / "lists" / "lfw_labels.txt").read_text() == "Aaron_Sorkin 0\nAbel_Pacheco 1\n"
    assert [len(line.split()) for line in (tmp_path / "lists" / "lfw_detect.txt").read_text().splitlines()] == [15] * 6
    (metrics,), _ = run("evaluate", "people", "--pairs", "lists/lfw_classify_pairs/test.txt", "--json")
    assert (metrics["pairs"], metrics["accuracy_at_threshold"]) == (4, 1)


def test_offline_the_error_says_which_file_goes_where(python, orl, tmp_path):
    (error,) = python("-m", "facejax", "detect", orl / "s1", status=2, FACEJAX_HOME=str(tmp_path)).stderr.splitlines()[
        -1:
    ]
    assert f"put it at {tmp_path}/models/face_detection_yunet_2023mar.onnx" in error


def test_a_second_run_compiles_nothing_whatever_the_sizes(python, lfw, tmp_path):
    for side in (180, 333):
        Image.open(lfw("Abel_Pacheco", 4)).resize((side, side + 20)).save(tmp_path / f"{side}.png")
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"), "JAX_EXPLAIN_CACHE_MISSES": "1"}
    first, second = (
        python("-m", "facejax", "verify", lfw("Abel_Pacheco", 1), tmp_path / f"{side}.png", **cache).stderr
        for side in (180, 333)
    )
    assert "COMPILATION CACHE MISS" in first
    assert "COMPILATION CACHE MISS" not in second
