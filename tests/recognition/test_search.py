from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import facejax
from facejax.models.scorers import Cosine, Euclidean
from facejax.ops import distances
from facejax.recognition import embedder
from facejax.recognition.search import nearest


@pytest.fixture(scope="module", autouse=True, params=[True, False], ids=["bfloat16", "float32"])
def processor(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distances, "has_bfloat16", lambda: request.param)
        embedder._score.clear_cache()
        yield
    embedder._score.clear_cache()


@pytest.mark.parametrize("scorer", [Cosine(), Euclidean()], ids=["cosine", "euclidean"])
@given(st.sampled_from([1, 17, 8400]), st.sampled_from([1, 130]), st.sampled_from([0.003, 1.0]))
def test_the_nearest_is_exact_even_where_rounding_hides_it(scorer, count, probes, spread):
    x = 1 + spread * np.random.default_rng(count).normal(size=(count + probes, 16))
    x = (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32)
    rows, _ = nearest(replace(facejax.load_model(), scorer=scorer), x[count:], x[:count])
    assert rows.tolist() == np.linalg.norm(x[count:, None].astype(float) - x[:count], axis=2).argmin(1).tolist()
