"""How often strangers match on poor photographs: python -m benchmarks.damage LFW [MODEL]

For each kind of damage, 200 of View 1's test people are enrolled from one damaged photograph. The probes are a
second photograph of each, and one of each of 1,000 other test people, damaged alike. The kinds marked * had no part
in any tuning or calibration.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import facejax
from facejax.data import damage
from facejax.data.sources import open_source
from facejax.detection.align import resize
from facejax.detection.subject import labelled_face
from facejax.recognition.photos import embed_photos

ENROLLED = 200
STRANGERS = 1000


def striped(image, landmarks, rng):
    """In the dark bands of a photographed screen."""
    phase = 2 * np.pi * (4 * np.arange(len(image)) / damage.eye_distance(landmarks) + rng.random())
    return (image * (0.75 + 0.25 * np.sin(phase))[:, None, None]).astype(np.uint8)


def pixelated(image, landmarks, rng):
    """In blocks, six between the eyes."""
    height, width = image.shape[:2]
    scale = 6 / damage.eye_distance(landmarks)
    small = resize(image, round(height * scale), round(width * scale))
    return cv2.resize(small, (width, height), interpolation=cv2.INTER_NEAREST)


def covered_at_side(image, landmarks, rng):
    """With an eye and a cheek behind something."""
    return damage.covered(image, landmarks, [(0.2, -1.5), (2, -1.5), (2, 2), (0.2, 2)], rng.integers(40, 200, 3))


def tiny(image, landmarks, rng):
    """A photograph so small that the face is about 12 pixels wide."""
    scale = 5.5 / damage.eye_distance(landmarks)
    return resize(image, round(image.shape[0] * scale), round(image.shape[1] * scale))


KINDS = {
    "none": lambda image, landmarks, rng: image,
    "blur, σ = 3 of 112 px": partial(damage.blurred, sigma=0.085),
    "blur, σ = 5": partial(damage.blurred, sigma=0.14),
    "motion blur": partial(damage.shaken, length=0.5, degrees=0),
    "a double image": damage.doubled,
    "a face of 12 px": tiny,
    "dark": partial(damage.exposed, gain=0.1, noise=2),
    "overexposed": partial(damage.exposed, gain=3),
    "noise": partial(damage.exposed, noise=40),
    "JPEG at quality 5": partial(damage.compressed, quality=5),
    "a mask": damage.masked,
    "sunglasses": damage.in_sunglasses,
    "a mask and sunglasses": damage.in_turn(damage.masked, damage.in_sunglasses),
    "upside down": partial(damage.misframed, degrees=180),
    "stripes *": striped,
    "pixelation *": pixelated,
    "one side covered *": covered_at_side,
}


def choose_photographs(data):
    """The enrolled people's first photographs, their second ones, and the strangers'."""
    source = open_source(data)
    _, test_people = source.views["view1"]()
    by_person = {}
    for photo in source.photos:
        if photo.person in test_people:
            by_person.setdefault(photo.person, []).append(photo)
    people = np.random.default_rng(0).permutation(sorted(by_person)).tolist()
    enrolled = [person for person in people if len(by_person[person]) > 1][:ENROLLED]
    strangers = [person for person in people if person not in enrolled][:STRANGERS]
    chosen = [(person, number) for number in (0, 1) for person in enrolled] + [(person, 0) for person in strangers]
    return [facejax.read_image(by_person[person][number].content()) for person, number in chosen]


def gallery_of(images, model, folder):
    """The gallery, or None if it refuses every photograph."""
    gallery = facejax.Gallery(Path(tempfile.mkdtemp(dir=folder), "gallery.db"), model)
    added = sum(gallery.enroll(image, str(number), strict=False).added for number, image in enumerate(images))
    return gallery if added else None


def names_in(gallery, images):
    """The name of each photograph's central face, if it gets one."""
    if gallery is None:
        return [None] * len(images)
    names = []
    for image, result in zip(images, gallery.identify_each(images), strict=True):
        middle = np.array(image.shape[1::-1]) / 2
        found = [] if isinstance(result, facejax.PhotoError) else result
        central = min(
            found, key=lambda match: np.hypot(*(np.reshape(match.box, (2, 2)).mean(0) - middle)), default=None
        )
        names.append(central and central.name)
    return names


def share_found(names):
    return np.mean([name == str(number) for number, name in enumerate(names)])


def pair_shares(images, model):
    """Of all pairs of these strangers, the shares that `verify` calls one person, and that it answers."""
    photos = [photo for photo in embed_photos(images, model) if photo.faces]
    if len(photos) < 2:
        return 0.0, 0.0
    embeddings = np.concatenate([photo.embeddings for photo in photos])
    qualities = np.array([photo.qualities[0].value for photo in photos])
    judged = model.pairwise(embeddings, embeddings), qualities[:, None], qualities
    distinct = np.tri(len(photos), k=-1, dtype=bool)
    rule = model.thresholds.rule()
    pairs = len(images) * (len(images) - 1) / 2
    return rule.matches(*judged)[distinct].sum() / pairs, (~rule.undecided(*judged))[distinct].sum() / pairs


def turned_matches(images, model, degrees):
    verdicts = []
    for image in images:
        turned = cv2.warpAffine(image, cv2.getRotationMatrix2D((124.5, 124.5), degrees, 1), (250, 250))
        try:
            verdicts.append(bool(facejax.verify(image, turned, model)))
        except facejax.PhotoError:
            verdicts.append(False)
    return np.mean(verdicts)


def main(data, name="sface"):
    model = facejax.load_model(name)
    clean = choose_photographs(data)
    landmarks = [labelled_face(facejax.detect(image), image.shape).landmarks for image in clean]
    print("| Damage | Pairs answered | One person | Enrolled | Strangers named | Found | Found, if enrolled clean |")
    with tempfile.TemporaryDirectory() as folder:
        clean_gallery = gallery_of(clean[:ENROLLED], model, folder)
        for kind, harm in KINDS.items():
            rng = np.random.default_rng(0)
            images = [np.ascontiguousarray(harm(*face, rng)) for face in zip(clean, landmarks, strict=True)]
            first, second, strangers = images[:ENROLLED], images[ENROLLED : 2 * ENROLLED], images[2 * ENROLLED :]
            gallery = gallery_of(first, model, folder)
            same, answered = pair_shares(first, model)
            enrolled = len(gallery.people()) if gallery else 0
            named = np.mean([name is not None for name in names_in(gallery, strangers)])
            found = [share_found(names_in(one, second)) for one in (gallery, clean_gallery)]
            print(
                f"| {kind} | {answered:.0%} | {same:.2%} | {enrolled / ENROLLED:.0%} | {named:.1%} | {found[0]:.0%} | "
                f"{found[1]:.0%} |",
                flush=True,
            )
    for degrees in (90, 180, 45):
        print(
            f"Turned by {degrees}°: {turned_matches(clean[:ENROLLED], model, degrees):.1%} match their upright selves"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
