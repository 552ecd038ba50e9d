"""Who is who in the folders that people really have."""

import pytest

from facejax import FacejaxError
from facejax.data.sources import open_source
from facejax.preference.faces import list_faces


@pytest.fixture
def tree(tmp_path):
    def make(*folders):
        for number, folder in enumerate(folders, 1):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / f"{number:06}.jpg").touch()
        return tmp_path

    return make


def people(data):
    return sorted(photo.person for photo in open_source(data).photos)


@pytest.mark.parametrize(
    "folders",
    [
        ["Ada", "Ada", "Bo"],
        ["train/Ada", "val/Ada", "Test_Set/Bo"],
        ["Ada/frontal", "Ada/profile", "Bo/frontal"],
        ["Ada/train", "Ada/test", "Bo/train"],
        ["train/Ada/frontal", "train/Ada/profile", "test/Bo/frontal"],
        ["2019/Ada", "2020/Ada", "2020/Bo"],
        ["images/train/Ada", "images/val/Ada", "images/val/Bo"],
        ["Ada/0", "Ada/1", "Bo/0"],
        ["Ada", "Ada/holiday", "Bo"],
        ["train/Ada", "val/ADA", "val/Bo"],
    ],
)
def test_the_real_people_are_found(tree, folders):
    assert people(tree(*folders)) == ["Ada", "Ada", "Bo"]


def test_val_and_dev_are_also_names(tree):
    assert people(tree("Val", "Dev/frontal")) == ["Dev", "Val"]


@pytest.mark.parametrize(
    "folders", [["sales/Ada", "sales/Bo", "research/Cy"], ["Ada", "sales/Bo", "sales/Cy"], ["train/Ada", "extra/Bo"]]
)
def test_departments_are_never_taken_for_people(tree, folders):
    with pytest.raises(FacejaxError, match=r"is \w+ a person, or \w+/\w+\? Give .*\*/\{person\}"):
        people(tree(*folders))


def test_a_pattern_says_which_level_is_meant(tree):
    folder = tree("sales/Ada", "sales/Bo", "research/Ada")
    assert people(folder / "*" / "{person}") == ["Ada", "Ada", "Bo"]
    assert people(folder / "{person}") == ["research", "sales", "sales"]


def test_parts_without_people_are_refused(tree):
    with pytest.raises(FacejaxError, match="train seems to be a part of a set"):
        people(tree("train", "val"))


@pytest.mark.parametrize(
    ("images", "identities", "levels"),
    [
        ("CelebA/Img/img_align_celeba", "CelebA/Anno", ["", "CelebA", "CelebA/Img", "CelebA/Img/img_align_celeba"]),
        ("img_align_celeba/img_align_celeba", "", ["", "img_align_celeba", "img_align_celeba/img_align_celeba"]),
    ],
)
def test_celeba_from_any_level(tree, images, identities, levels):
    root = tree(images, images, images)
    for level in levels:
        with pytest.raises(FacejaxError, match=r"identity_CelebA\.txt"):
            people(root / level)
    (root / identities).mkdir(exist_ok=True)
    (root / identities / "identity_CelebA.txt").write_text(
        "000001.jpg 80\n000002.jpg 17\n000003.jpg 80\n000004.jpg 5\n"
    )
    tree(f"{images}/../img_celeba")  # The same photographs, unaligned.
    for level in levels:
        assert people(root / level) == ["17", "80", "80"]


def test_preference_holds_a_person_out_of_both_parts(tree):
    assert [photo.person for photo in list_faces(tree("train/Ada", "train/Bo", "val/Ada"))] == ["Ada", "Bo", "Ada"]
