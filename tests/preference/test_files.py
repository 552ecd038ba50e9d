from contextlib import suppress

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from facejax import FacejaxError
from facejax.preference.choices import read_choices, read_ratings
from facejax.preference.features import load_features
from facejax.preference.fitting import Problem
from facejax.preference.session import Session

NAMES = ["a.jpg", "b c.jpg", "d.jpg"]


def written(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return folder / "table.csv"


@pytest.mark.parametrize(
    "text",
    [
        "first,second,choice\na.jpg,b c.jpg,0\nb c.jpg,d.jpg,1\n",
        '\ufeffMy choices\r\nLeft;Right;Pick\r\n\r\nA.JPG;"b c.jpg";0\r\nb c.jpg;./d.jpg;1,0',
        "when,Choice,second,first\n9:00,0,b c.jpg,a.jpg\n,1,d.jpg,b c.jpg\n",
        "1.0,2.00E+00,0.0\n2.0,3.0,1.0\n",
        "0 1 0\n1 2 1\n",
        "1\t2\t0\n2\t3\t1\n",
    ],
)
def test_choices_as_people_save_them(tmp_path, text):
    assert read_choices(written(tmp_path, text), NAMES).tolist() == [[0, 1], [2, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,0\n2,1,1\n", "line 1: face numbers could be read as from-0 or as from-1"),
        ("0,1,0\n1,3,1\n", "line 2: 1 or 3 is not"),
        ("a.jpg,d.jpg,0\na.jpg,d.jpg,2\n", "line 2: the choice must be"),
        ("a.jpg,d.jpg,left\n", "line 1: the choice must be"),
        ("a.jpg,e.jpg,1\n", "line 1: e.jpg is missing"),
    ],
)
def test_doubtful_choices_name_the_line(tmp_path, text, message):
    with pytest.raises(FacejaxError, match=message):
        read_choices(written(tmp_path, text), NAMES)


def test_rating_does_not_add_rows_under_other_columns(tmp_path):
    path = written(tmp_path, "second,first,choice\na.jpg,d.jpg,0\n")
    with pytest.raises(FacejaxError, match="other columns"):
        Session(None, NAMES, path, 1)


def test_numbers_may_be_file_names_or_settled_by_a_setting(tmp_path):
    assert read_choices(written(tmp_path, "12,7,0\n"), ["007.jpg", "012.jpg"]).tolist() == [[1, 0]]
    assert read_choices(written(tmp_path, "1,2,0\n"), NAMES, "from-1").tolist() == [[0, 1]]


def test_the_studys_mat_file_counts_from_one(tmp_path):
    scipy.io.savemat(tmp_path / "study.mat", {"ordered_data": np.array([[1.0, 2, 0], [1, 2, 1]]), "other": np.eye(3)})
    assert read_choices(tmp_path / "study.mat", NAMES).tolist() == [[0, 1], [1, 0]]


def test_ratings_keep_their_gaps(tmp_path):
    names = ["001.jpg", "002.jpg", "010.jpg"]
    ratings = read_ratings(written(tmp_path, "Ratings\nsex;X010;001;002.JPG\nf;;2,5;3\n;7;NA;1\n"), names)
    np.testing.assert_array_equal(ratings, [[2.5, 3, np.nan], [np.nan, 1, 7]])
    with pytest.raises(FacejaxError, match="line 1: the column X003 names no"):
        read_ratings(written(tmp_path, "X001,X002,X003\n1,2,3\n"), names)


@given(st.lists(st.sampled_from([*NAMES, "0", "1", "3", "-1", "nan", "²", '"', *" \t;,,,,\n\n"]), max_size=30))
def test_any_table_gives_a_result_or_a_clear_error(tmp_path_factory, tokens):
    path = written(tmp_path_factory.getbasetemp(), "".join(tokens))
    with suppress(FacejaxError):
        assert read_choices(path, NAMES).shape[1] == 2
    with suppress(FacejaxError):
        assert read_ratings(path, NAMES).shape[1] == 3


@pytest.mark.parametrize("layer", ["fc6", "fc7"])
def test_vgg_face_in_matconvnets_layout(tmp_path, rng, layer):
    """A narrow network with the real file's structure, against the same arithmetic in NumPy."""
    mean, face = np.array([129.2, 104.8, 93.6]), rng.integers(256, size=(224, 224, 3), dtype=np.uint8)
    plan = [
        (f"conv{block}_{n}", 3, n == count)
        for block, count in enumerate((2, 2, 3, 3, 3), 1)
        for n in range(1, count + 1)
    ]
    layers, outputs, x = [], {}, face - mean
    for name, side, pool in [*plan, ("fc6", 7, False), ("fc7", 1, False)]:
        kernel, bias = (
            rng.normal(0, (2 / x.shape[2]) ** 0.5 / side, (side, side, x.shape[2], 5)),
            rng.normal(size=(5, 1)),
        )
        cell = np.empty(2, object)
        cell[:] = [kernel.astype(np.float32), bias.astype(np.float32)]
        layers += [{"name": name, "type": "conv", "weights": cell}, {"name": f"relu{name[-3:]}", "type": "relu"}]
        x = np.pad(x, ((1, 1), (1, 1), (0, 0))) if side == 3 else x
        outputs[name] = np.einsum("hwcij,ijco->hwo", sliding_window_view(x, (side, side), (0, 1)), kernel) + bias[:, 0]
        x = np.maximum(outputs[name], 0)
        if pool:
            layers.append({"name": f"pool{name[4]}", "type": "pool"})
            x = x.reshape(len(x) // 2, 2, len(x) // 2, 2, -1).max((1, 3))
    normalization = {"averageImage": mean.reshape(1, 1, 3), "imageSize": [224, 224, 3]}
    scipy.io.savemat(
        tmp_path / "vgg_face.mat", {"layers": np.array(layers, object), "meta": {"normalization": normalization}}
    )
    features = load_features(layer, str(tmp_path / "vgg_face.mat"))
    np.testing.assert_allclose(features.embed_crops(face[None])[0], outputs[layer].ravel(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        'who,note,a,d\nMax,"fine; thanks",1,2\nAda,"two\r\nlines, ""quoted""",3,4\n',
        'who,note,a,d\nMax,fine; thanks,1,2\nAda,5" tall,3,4\nMean,,2,3\nMax,,3,4\nTOTAL:,,4,6\n',
        'who;note;a;d\nMax;"x;y";1;2\nAda;average;3;4\n\nGrand total;;4;6\n',
    ],
)
def test_summary_rows_are_not_raters_and_quoted_cells_are_text(tmp_path, text):
    assert read_ratings(written(tmp_path, text), NAMES)[:, [0, 2]].tolist() == [[1, 2], [3, 4]]


def test_lines_are_counted_through_quoted_line_breaks(tmp_path):
    with pytest.raises(FacejaxError, match="line 4: expected a number"):
        read_ratings(written(tmp_path, 'note,a,d\n"two\nlines",1,2\nx,3,four\n'), NAMES)


def test_a_total_under_choices_is_not_a_choice(tmp_path):
    assert read_choices(written(tmp_path, "a.jpg,d.jpg,1\nTotal,,1\n"), NAMES).tolist() == [[2, 0]]


def test_a_name_with_a_line_break_is_saved_and_undone(rng, tmp_path):
    names = ["a\nb.jpg", "c\nd.jpg", "e.jpg"]
    problem = Problem(rng.normal(size=(3, 2)), np.repeat(np.arange(3)[:, None], 2, 1), np.full(3, np.nan))
    session = Session(problem, names, tmp_path / "me.csv", goal=3)
    first = session.state()["pair"]
    for action in ("first", "first", "undo"):
        session.act(session.state()["turn"], action)
    assert read_choices(tmp_path / "me.csv", names).tolist() == [first]
