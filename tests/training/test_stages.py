from dataclasses import replace

import jax
import numpy as np
import pytest

import facejax
from experiments import deepid, triplet
from facejax.losses import AdaFace, ArcFace, DeepIDLoss, IdentityLoss, TripletLoss, WithSoftmax
from facejax.losses.base import Context, as_loss
from facejax.models.scorers import Verifier
from facejax.runs.deepid import loss_from, patch_task
from facejax.runs.triplet import model_from, train_embedding
from facejax.training.embedding import EmbeddingTask
from facejax.training.log import read_history
from facejax.training.loop import train
from facejax.training.scorers import train_scorer

pytestmark = pytest.mark.slow


def unmoved(before, after, stacked=False):
    """The names of the parameters that did not change; if `stacked`, in any one network."""
    moved = jax.tree.map(
        lambda a, b: np.any(np.reshape(a != b, (len(a) if stacked else 1, -1)), 1).all(), before, after
    )
    return [jax.tree_util.keystr(path) for path, flag in jax.tree.leaves_with_path(moved) if not flag]


@pytest.mark.parametrize("preset", ["deepid2", "paper"])
@pytest.mark.long
def test_every_parameter_of_all_27_networks_trains(demo_faces, tmp_path, preset):
    config = deepid.get_config(preset)
    config.train.update(batch_size=8, weight_decay=0.0)  # Decay would move them without any gradient.
    job = patch_task(demo_faces, config, 12)
    params, extras = job.start(seed=0)
    state = train(job.task(), params, extras, tmp_path, seed=0)
    assert len(params["centres"]) == 27
    assert unmoved(params, state.params, stacked=True) == []
    if preset == "deepid2":
        assert len(set(state.extras["margin"].tolist())) == 27
        assert state.extras["margin"].min() > 0.3


@pytest.mark.parametrize("preset", ["deepid2plus", "deepid3", "celeba", "celeba_best", "celeba_softmax"])
@pytest.mark.long
def test_the_other_presets_train_every_parameter(demo_faces, tmp_path, preset):
    config, faces = deepid.get_config(preset), demo_faces[:80]
    config.model.update(patches=(1,), widths=(8, 8, 8, 8), features=16, patch_size=(31, 31))
    config.train.update(batch_size=16, weight_decay=0.0, margin=0.0, lookalikes=min(20, config.train.lookalikes))
    job = patch_task(faces, config, 50)
    params, extras = job.start(seed=0)
    state = train(job.task(), params, extras, tmp_path, seed=0)
    assert unmoved(params, state.params) == []
    first, *_, last = read_history(tmp_path)
    for loss in ("identity_loss", "stage_loss")[: 1 + config.model.supervise]:
        assert last[loss] < 0.7 * first[loss]


def test_a_softmax_beside_another_loss_is_added_at_its_weight(rng):
    def loss_with(**settings):
        config = deepid.get_config()
        config.train.update(settings)
        context = Context({"centres": centres}, {}, step=9, steps=10, key=jax.random.key(0))
        return loss_from(config.train)(embeddings, np.arange(8) // 2, context).value

    embeddings, centres = rng.normal(size=(8, 5)).astype(np.float32), rng.normal(size=(1, 4, 5)).astype(np.float32)
    expected = loss_with(loss="npair") + 0.75 * loss_with(loss="softmax")
    assert loss_with(loss="npair", identity_weight=0.75) == pytest.approx(expected)
    with pytest.raises(facejax.FacejaxError, match="beside another loss"):
        loss_with(loss="softmax", identity_weight=0.75)


@pytest.mark.parametrize(
    "loss, labels_are_true",
    [
        (as_loss(lambda embeddings, labels: embeddings.sum()), True),
        (ArcFace(classes=0), True),
        (ArcFace(classes=4), False),
        (TripletLoss(), False),
    ],
)
def test_a_softmax_renumbers_people_only_for_a_loss_that_allows_it(loss, labels_are_true, rng):
    people = np.arange(40).repeat(2)
    faces = facejax.face_set(rng.integers(256, size=(80, 47, 39, 3), dtype=np.uint8), people, aligned=True)
    both = WithSoftmax(loss, softmax=IdentityLoss(classes=4))
    parts = facejax.PeopleSampler(2, 2), facejax.adamw(0.1, 1), facejax.Augmentation(0)
    model = facejax.new_model("CompactNet", faces.crop)
    batch = EmbeddingTask(model, faces, 1, both, *parts).task().draw(0, 0, None)
    true = faces.labels()[np.isin(faces.names, batch["faces"].names)]
    assert (sorted(batch["labels"]) == sorted(true)) == labels_are_true


def test_deepid_carries_the_state_of_its_identity_loss_for_each_stage(rng):
    embeddings = rng.normal(size=(3, 8, 5)).astype(np.float32)
    loss, key = DeepIDLoss(AdaFace(), similarity_weight=0.1), jax.random.key(0)
    shape = jax.ShapeDtypeStruct(embeddings.shape, np.float32)
    context = Context(loss.init(key, shape, 4), loss.init_state(shape), step=0, steps=10, key=key)
    state = loss(embeddings, np.arange(8) // 2, context).state
    assert state.keys() == context.state.keys()
    np.testing.assert_allclose(state["identity length_mean"], np.linalg.norm(embeddings, axis=2).mean(1), 1e-5)


@pytest.mark.parametrize(("identity", "alike", "reason"), [(AdaFace(), 0, "lengths"), (TripletLoss(), 1, "collapsed")])
def test_deepid_stops_when_its_identity_loss_would(rng, identity, alike, reason):
    loss, key, shape = DeepIDLoss(identity), jax.random.key(0), jax.ShapeDtypeStruct((8, 5), np.float32)
    context = Context(loss.init(key, shape, 4), loss.init_state(shape), step=0, steps=10, key=key)

    def diagnosis(embeddings):
        entry = {"step": 10, "loss": 1.0, **loss(embeddings, np.arange(8) // 2, context).metrics}
        return loss.diagnose([entry, entry], 10)

    sound = rng.normal(size=(8, 5)).astype(np.float32)
    assert diagnosis(sound) is None
    assert reason in diagnosis(np.ones_like(sound) if alike else sound / np.linalg.norm(sound, axis=1, keepdims=True))


@pytest.mark.parametrize("network_rate", [0.0, 1e-5])
def test_the_verifier_trains_with_each_module_at_its_own_rate(finished_run, demo_faces, tmp_path, network_rate):
    model, verifier = facejax.load_model(finished_run("deepid")), Verifier(2, hidden=32)
    settings = {"steps": 1, "batch_size": 8, "learning_rate": 1e-2, "network_learning_rate": network_rate}
    trained = train_scorer(model, verifier, demo_faces[:40], **settings).variables
    before = {**model.variables, "scorer": verifier.init(jax.random.key(0), np.zeros(320), np.zeros(320))}
    for part, rate in (("scorer", 1e-2), ("network", network_rate)):  # Adam's first step is as long as its rate.
        steps = jax.tree.map(lambda a, b: float(np.abs(a - b).max()), before[part]["params"], trained[part]["params"])
        np.testing.assert_allclose(jax.tree.leaves(steps), rate, rtol=0.05)


def small_triplet_config(preset="default", **settings):
    config = triplet.get_config(preset)
    config.model.update(widths=(8, 8), size=(23, 19), features=16)
    config.train.update({"people": 6, "weight_decay": 0.0, "warm_start": 0.0, "offline_every": 15, **settings})
    return config


@pytest.mark.parametrize("mining", ["all", "hard", "hardest_positives", "offline", "random", "npair"])
def test_each_strategy_trains_every_parameter(demo_faces, tmp_path, mining):
    config = small_triplet_config(mining=mining, lookalikes=20 * (mining == "npair"))
    config.model.depths = (0, int(mining == "all"))
    model = model_from(config, demo_faces)
    trained = train_embedding(model, demo_faces[:80], config, 60, tmp_path)
    assert unmoved(model.variables["network"], trained.variables["network"]) == []
    before, after = (  # The share of all triplets that are in the wrong order.
        facejax.losses.triplet_loss(one.embed_crops(demo_faces[:80]), demo_faces[:80].labels(), "all", 0.0)[1]["active"]
        for one in (model, trained)
    )
    assert after < 0.7 * before


def test_a_softmax_beside_the_triplet_loss_is_added_and_learns(demo_faces, tmp_path):
    config = small_triplet_config(mining="npair", identity_weight=0.2, classes=0)
    train_embedding(model_from(config, demo_faces), demo_faces[:80], config, 100, tmp_path)
    softmax = [(entry["loss"] - entry["triplet_loss"]) / 0.2 for entry in read_history(tmp_path)]
    assert 0 < softmax[-1] < 0.8 * max(softmax)


def test_collapse_is_detected_and_explained(demo_faces, rng, tmp_path):
    nonsense = replace(demo_faces, people=rng.permutation(demo_faces.people))
    config = small_triplet_config(mining="hard", learning_rate=0.1)
    with pytest.raises(facejax.TrainingError, match=r"collapsed .* stuck at 0\.2[01]"):
        train_embedding(model_from(config, nonsense), nonsense, config, 500, tmp_path)


def test_a_soft_margin_stuck_at_ln_2_is_caught_before_the_embeddings_quite_meet(demo_faces, rng, tmp_path):
    nonsense = replace(demo_faces, people=rng.permutation(demo_faces.people))
    config = small_triplet_config(mining="hard", soft=True, weight_decay=0.7, people=16)
    with pytest.raises(facejax.TrainingError, match=r"collapsed .* stuck at 0\.(69|70|71)"):
        train_embedding(model_from(config, nonsense), nonsense, config, 400, tmp_path)
    assert read_history(tmp_path)[-1]["spread"] > 0.002
