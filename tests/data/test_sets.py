import io
import shutil
import struct
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from facejax import FacejaxError, read_image
from facejax.data import celeba
from facejax.data import lfw as lfw_module
from facejax.data.demo import demo_source
from facejax.data.faceset import prepare
from facejax.data.people import People
from facejax.data.sources import open_source
from facejax.data.splits import pair_list, split_people
from facejax.detection.align import head_crop
from facejax.io.downloads import Download, sha256

TFDS_FOLDER = "tensorflow_datasets.core.constants.DATA_DIR"  # TFDS reads its environment variable only once.
CROP = head_crop(20, 16, precut=True)


def test_the_repaired_demo_faces_are_orl(real):
    photos = open_source("demo").photos
    errors = {
        p.name: np.abs(read_image(p.content()).astype(int) - read_image(real / "orl" / p.name))[..., 0] for p in photos
    }
    del errors["s8/10.pgm"], errors["s9/8.pgm"]  # A byte is lost for good in each.
    assert len(errors) == 398
    assert max(error.max() for error in errors.values()) <= 3
    assert max(np.count_nonzero(error) for error in errors.values()) <= 13


def test_the_cache_goes_by_content(orl, tmp_path, capsys):
    for copy in ("a", "b"):
        for person in ("s1", "s2"):
            shutil.copytree(orl / person, tmp_path / copy / person)
    first, moved = (prepare(open_source(tmp_path / copy).photos, CROP, aligned=True) for copy in ("a", "b"))
    assert (moved.rows.tolist(), moved.fingerprint) == (first.rows.tolist(), first.fingerprint)

    shutil.copy(orl / "s3" / "1.pgm", tmp_path / "b" / "s1" / "1.pgm")
    (tmp_path / "b" / "s2" / "10.pgm").write_bytes(b"P5 broken")
    changed = prepare(open_source(tmp_path / "b").photos, CROP, aligned=True)
    assert len(changed.store) == len(first.store) + 1  # Each face is kept once.
    assert (changed.pixels() != first.pixels(slice(19))).any((1, 2, 3)).tolist() == [True] + [False] * 18
    assert "10.pgm" in capsys.readouterr().err


def test_a_flat_folder_takes_people_from_a_celeba_identity_file(orl, tmp_path):
    shutil.copytree(orl / "s1", tmp_path / "img")
    with pytest.raises(FacejaxError, match="subfolder"):
        open_source(tmp_path / "img")
    (tmp_path / "identity_CelebA.txt").write_text("1.pgm 80\n2.pgm 17\n99.pgm 5\n")
    assert [(photo.name, photo.person) for photo in open_source(tmp_path / "img").photos] == [
        ("1.pgm", "80"),
        ("2.pgm", "17"),
    ]


@pytest.fixture
def little_lfw(orl, tmp_path):
    for person, number in np.ndindex(3, 2):
        path = tmp_path / "lfw-deepfunneled" / f"P_{person}" / f"P_{person}_{number + 1:04}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(orl / f"s{person + 1}" / f"{number + 1}.pgm").convert("RGB").save(path)
    with tarfile.open(tmp_path / "lfw.tgz", "w:gz") as archive:
        archive.add(tmp_path / "lfw-deepfunneled", "lfw")
    for name in ("pairs.txt", "pairsDevTest.txt"):
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.mark.parametrize("origin", ["{}", "lfw:{}/lfw-deepfunneled", "lfw:{}/lfw.tgz", "lfw", "tfds:lfw"])
def test_lfw_keeps_names_and_bytes_without_tensorflow(little_lfw, origin, monkeypatch):
    monkeypatch.setenv("FACEJAX_HOME", str(little_lfw / "home"))
    if origin in ("lfw", "tfds:lfw"):  # As after a download.
        shutil.copytree(little_lfw, little_lfw / "home" / "lfw", ignore=shutil.ignore_patterns("home"))
        monkeypatch.setitem(lfw_module.FILES, "lfw.tgz", Download("lfw.tgz", sha256(little_lfw / "lfw.tgz"), "", "lfw"))
    source = open_source(origin.format(little_lfw))
    assert [photo.name for photo in source.photos] == [f"P_{p}/P_{p}_{n:04}.jpg" for p in range(3) for n in (1, 2)]
    assert all(
        photo.content() == (little_lfw / "lfw-deepfunneled" / photo.name).read_bytes() for photo in source.photos
    )
    assert [source.views[view]()[0].read_text() for view in ("view1", "view2")] == ["pairsDevTest.txt", "pairs.txt"]
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize(
    ("keys", "file_format"), [(None, "array_record"), (("label", "image"), "array_record"), (None, "parquet")]
)
def test_any_tfds_set_with_images_and_labels(tmp_path, monkeypatch, keys, file_format):
    import tensorflow_datasets as tfds

    monkeypatch.setattr("facejax.data.tfds._FILE_FORMAT", file_format)  # Windows has only Parquet.

    class GreySquares(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        name = f"grey_squares_{file_format}_{bool(keys):d}"

        def _info(self):
            features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=["dark", "light"])}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), supervised_keys=keys
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(), "test": self._generate_examples()}

        def _generate_examples(self):
            for label in (0, 1):
                yield label, {"image": Image.new("RGB", (8, 8), (200 * label,) * 3), "label": label}

    monkeypatch.setattr(TFDS_FOLDER, str(tmp_path))
    faces = prepare(open_source(f"tfds:{GreySquares.name}").photos, CROP, aligned=True)
    assert faces.people.tolist() == ["dark", "dark", "light", "light"]
    assert faces.pixels().mean((1, 2, 3)).tolist() == [0, 0, 200, 200]
    with pytest.raises(FacejaxError, match="tfds:no_such_set"):
        open_source("tfds:no_such_set")


CELEBA = {"000001.jpg": 80, "000002.jpg": 17, "000003.jpg": 80}


def celeba_jpeg(number):
    file = io.BytesIO()
    Image.new("RGB", (178, 218), (100 * number,) * 3).save(file, "JPEG")
    return file.getvalue()


def brightness_and_people(data):
    return sorted((read_image(photo.content()).max(), photo.person) for photo in open_source(data).photos)


def test_tfds_celeba_comes_from_its_makers_files(tmp_path, monkeypatch):
    monkeypatch.setattr(TFDS_FOLDER, str(tmp_path / "tfds"))
    monkeypatch.setenv("FACEJAX_HOME", str(tmp_path))
    (tmp_path / "celeba").mkdir()
    with zipfile.ZipFile(celeba.IMAGES.path, "w") as archive:
        for number, name in enumerate(CELEBA):
            archive.writestr(f"img_align_celeba/{name}", celeba_jpeg(number))
    celeba.IDENTITIES.path.write_text("".join(f"{name} {person}\n" for name, person in CELEBA.items()))
    for name in ("IMAGES", "IDENTITIES"):
        download = getattr(celeba, name)
        monkeypatch.setattr(celeba, name, replace(download, sha256=sha256(download.path), source=""))
    assert brightness_and_people("tfds:celeb_a") == [(0, "80"), (100, "17"), (200, "80")]


def test_celebas_checksums_are_those_that_tfds_publishes():
    import tensorflow_datasets as tfds

    published = {info.filename: info.checksum for info in tfds.builder_cls("celeb_a").url_infos.values()}
    assert all(published[one.name] == one.sha256 for one in (celeba.IMAGES, celeba.IDENTITIES))


def test_celeba_as_tensorflow_prepared_it(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(TFDS_FOLDER, str(tmp_path))
    builder = tfds.builder("celeb_a")
    features, folder = builder.info.features, Path(builder.data_dir)
    folder.mkdir(parents=True)
    with (folder / "celeb_a-train.tfrecord-00000-of-00001").open("wb") as file:
        for number, person in enumerate(CELEBA.values()):
            example = {name: dict.fromkeys(features[name].keys(), 1) for name in ("landmarks", "attributes")}
            example |= {"image": celeba_jpeg(number), "identity": {"Identity_No": person}}
            data = features.serialize_example(example)
            file.write(struct.pack("<Q4x", len(data)) + data + bytes(4))
    builder.info.set_file_format("tfrecord")
    builder.info.set_splits(tfds.core.SplitDict([tfds.core.SplitInfo("train", [3], 0)]))
    builder.info.write_to_directory(folder)
    assert brightness_and_people("tfds:celeb_a") == [(0, "80"), (100, "17"), (200, "80")]
    assert "tensorflow" not in sys.modules


def people_of(split):
    return [set(part.people) for part in (split.train, split.validation, split.test)]


@given(seed=st.integers(0, 10**6), test=st.floats(0, 0.5), validation=st.floats(0, 0.5))
def test_splits_share_no_person(demo_faces, seed, test, validation):
    split = split_people(demo_faces, test_share=test, validation_share=validation, seed=seed)
    assert sum(map(len, people_of(split))) == len(set.union(*people_of(split))) == 40
    first, second = split.test.people[split.pairs.indices.T]
    assert np.array_equal(first == second, split.pairs.same)
    assert split.pairs.same.mean() == 0.5
    assert len({frozenset(pair) for pair in split.pairs.indices.tolist() if pair[0] != pair[1]}) == len(split.pairs)


def test_people_in_the_pairs_or_the_other_set_are_not_trained_on(demo_faces, tmp_path):
    (tmp_path / "pairs.txt").write_text("s1 1 2\ns2 1 2\ns1 1 s3 1\ns2 1 s3 2\n")
    shares = {"test_share": 0.25, "validation_share": 0.2, "seed": 0}
    listed, _ = pair_list(demo_source(), str(tmp_path / "pairs.txt"))
    for options in ({"listed": listed}, {"evaluation": demo_faces[:30]}):
        train, validation, test = people_of(split_people(demo_faces, reserved={"s4"}, **shares, **options))
        assert test == {"s1", "s2", "s3"}
        assert train | validation == {f"s{number}" for number in range(5, 41)}


def test_too_few_people_are_named(demo_faces):
    with pytest.raises(FacejaxError, match="too few people"):
        split_people(demo_faces[:70], test_share=0.25, validation_share=0.2, seed=0)


@given(
    counts=st.lists(st.integers(1, 9), min_size=2, max_size=30).filter(lambda counts: max(counts) > 1),
    seed=st.integers(0, 99),
)
def test_samplers(counts, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    people = People(labels)
    same, different, batch = people.same_pairs(rng, 20), people.different_pairs(rng, 20), people.p_by_k(rng, 3, 4)
    assert (labels[same[:, 0]] == labels[same[:, 1]]).all() and (same[:, 0] != same[:, 1]).all()
    assert (labels[different[:, 0]] != labels[different[:, 1]]).all()
    assert len(batch) == 12
    if np.minimum(counts, 4).sum() >= 12:
        assert len(set(batch)) == 12 and np.bincount(labels[batch]).max() <= 4
    assert people.ranks().tolist() == [np.sum(labels[:i] == label) for i, label in enumerate(labels)]
