"""Training time to 95% on LFW View 1's test pairs, from CelebA: python -m benchmarks.time_to_accuracy CELEBA LFW

It races recipes, not frameworks. Ours is the triplet experiment's `celeba` preset, which was tuned partly on View 1.
The peer is the same network in PyTorch, with ArcFace and SGD. It gets our crops, augmentation, sampled classes, growing
margin and mirrored embeddings, and its settings are tuned one by one on View 1's training pairs.

A schedule must end to be judged, so each side makes whole runs, each half as long again as another, and prints them.
The time of the shortest that reaches the target counts, without compiling. So a ratio may be off by half, and it rests
on one seed and 1,000 pairs. It takes hours on two cores.
"""

import argparse
import math
import sys
import time
from functools import cache, partial

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import facejax
from benchmarks.backbone_step import arcface_loss
from benchmarks.pytorch import DEVICE, WAYS, standardised, tensor
from benchmarks.timing import race, report, seconds
from experiments.triplet import get_config
from facejax.data.faceset import prepare_source
from facejax.data.pairs import read_pairs
from facejax.data.people import People, sample_classes
from facejax.data.sources import open_source
from facejax.detection.align import head_crop
from facejax.evaluation.metrics import judged_right
from facejax.ops.distances import unit
from facejax.runs.triplet import model_from, triplet_task

CONFIG = get_config("celeba")
BATCH = CONFIG.train.people * CONFIG.train.photographs
CHOICES = {"rate": (0.1, 0.03, 0.3), "scale": (32, 16), "margin": (0.5, 0.25), "decay": (5e-4, 2e-3)}
USUAL = {name: values[0] for name, values in CHOICES.items()}
MOST_RUNS = 8
augment = jax.jit(facejax.Augmentation(CONFIG.train.augmentation).__call__)


class Residual(nn.Sequential):
    def forward(self, x):
        return F.relu(x + super().forward(x))


def torch_network():
    """CompactNet, at the preset's sizes."""

    def conv(inputs, outputs, side, padding=0):
        return nn.Conv2d(inputs, outputs, side, padding=padding, bias=False)

    layers, inputs = [], 1
    for stage, (width, depth) in enumerate(zip(CONFIG.model.widths, CONFIG.model.depths, strict=True)):
        layers += [conv(inputs, width, 3 if stage else 4), nn.MaxPool2d(2), nn.BatchNorm2d(width), nn.ReLU(True)]
        for _ in range(depth):
            first, second = ([conv(width, width, 3, 1), nn.BatchNorm2d(width)] for _ in range(2))
            layers.append(Residual(*first, nn.ReLU(True), *second))
        inputs = width
    top = 4 * inputs // 3
    trunk = nn.Sequential(*layers, conv(inputs, top, 2), nn.BatchNorm2d(top), nn.ReLU(True), nn.Flatten())
    flat = trunk(torch.zeros(2, 1, *CONFIG.crop)).shape[1]
    features = CONFIG.model.features
    return nn.Sequential(trunk, nn.Linear(flat, features, bias=False), nn.BatchNorm1d(features))


class Peer:
    """One training of the PyTorch network, with InsightFace's momentum, clipping and schedule."""

    def __init__(self, faces, way, steps, rate, scale, margin, decay):
        torch.manual_seed(0)
        self.faces, self.way, self.steps, self.scale, self.margin = faces, way, steps, scale, margin
        self.people, self.labels, self.rng = People(faces.people), faces.labels(), np.random.default_rng(0)
        self.network = torch_network().to(DEVICE, memory_format=way.layout)
        self.centres = nn.Parameter(0.01 * torch.randn(len(self.people.counts), CONFIG.model.features, device=DEVICE))
        weights = [*self.network.parameters(), self.centres]
        self.optimizer = torch.optim.SGD(weights, rate, 0.9, weight_decay=decay, fused=True)
        self.schedule = torch.optim.lr_scheduler.PolynomialLR(self.optimizer, steps, power=2)
        self.compiled_loss = way.compile(self.loss)
        self.next_batch = self.draw()

    def draw(self):
        """JAX augments the batch in the background, during the step before."""
        chosen = self.people.photographs(self.rng, BATCH)
        classes = sample_classes(self.rng, self.labels[chosen], len(self.centres), CONFIG.train.classes)
        keys = self.rng.integers(2**32, size=(BATCH, 2), dtype=np.uint32)
        rows = classes.get("rows", np.arange(len(self.centres))).ravel()
        return augment(keys, self.faces.pixels(chosen)), rows, classes["labels"]

    def forward(self, pixels):
        grey = (pixels.float() @ pixels.new_tensor([0.299, 0.587, 0.114], dtype=torch.float32))[:, None]
        with self.way.autocast():
            return self.network(standardised(grey, self.way.layout))

    def loss(self, pixels, rows, labels, margin):
        return arcface_loss(self.forward(pixels), self.centres[rows], labels.long(), self.scale, margin)

    def step(self):
        margin = np.float32(self.margin * min(1, 4 * self.schedule.last_epoch / self.steps))
        batch = [tensor(x) for x in (*self.next_batch, margin)]
        self.next_batch = self.draw()
        torch.compiler.cudagraph_mark_step_begin()
        self.optimizer.zero_grad()
        loss = self.compiled_loss(*batch)
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 5)
        self.optimizer.step()
        self.schedule.step()
        return loss.item()

    @torch.no_grad()
    def embed_crops(self, faces):
        self.network.eval()
        batches = tensor(faces.pixels()).split(BATCH)
        sums = [sum(F.normalize(self.forward(view).float()) for view in (x, x.flip(2))) for x in batches]
        return torch.cat(sums).cpu().numpy()


def fastest_way(faces):
    peers = {way: Peer(faces, way, 1000, **USUAL) for way in WAYS}
    for peer in peers.values():
        peer.step()
    times = race({way: peer.step for way, peer in peers.items()}, rounds=3)
    return min(times, key=times.get)


def train_theirs(faces, way, settings, steps):
    """The trained peer, and its seconds after the first step, which compiles."""
    torch.compiler.reset()
    peer = Peer(faces, way, steps, **settings)
    peer.step()
    return peer, seconds(lambda: [peer.step() for _ in range(steps - 1)])


def tuned(faces, way, steps, accuracy):
    """The peer's best settings, changing one at a time."""

    @cache
    def score(**settings):
        reached = accuracy(train_theirs(faces, way, settings, steps)[0])
        print(f"{way}, with {settings}: {reached:.2%}", file=sys.stderr)
        return reached

    best = USUAL
    for name, values in CHOICES.items():
        best = max(({**best, name: value} for value in values), key=lambda settings: score(**settings))
    return best


def train_ours(faces, compiling, steps):
    """The trained model, and its seconds less those that JAX spent on compiling, which `compiling` gets."""
    compiling.clear()

    def count(event, duration, **_):
        if event.startswith("/jax/core/compile/") and not event.endswith("jaxpr_trace_duration"):  # Traces nest.
            compiling.append(duration)

    jax.monitoring.register_event_duration_secs_listener(count)
    started = time.perf_counter()
    model = triplet_task(model_from(CONFIG, faces), faces, CONFIG, steps).run(None, 0, math.inf)
    taken = time.perf_counter() - started
    jax.monitoring.unregister_event_duration_listener(count)
    return model, taken - sum(compiling)


def accuracy_on(view, lfw, crop):
    """A function from a model to its accuracy on one of LFW's lists of pairs."""
    source = open_source(f"lfw:{lfw}")
    faces = prepare_source(source, crop, False, None)
    used, pairs = read_pairs(source.views[view]()[0], faces.names, faces.people).compact()

    def accuracy(model):
        a, b = np.asarray(unit(model.embed_crops(faces[used])))[pairs.indices.T]
        return judged_right(1 - np.sum(a * b, 1), pairs.same, pairs.folds).mean()

    return accuracy


def seconds_to_reach(target, name, train, accuracy, steps):
    """The time of the shortest run that reaches the target, searching up or down from this many steps."""
    best, missed = None, False
    for _ in range(MOST_RUNS):
        model, taken = train(steps)
        reached = accuracy(model)
        print(f"{name}: {reached:.2%} after {steps} steps, in {taken:.0f} s", file=sys.stderr)
        if reached >= target:
            best, steps = taken, max(2, steps * 2 // 3)
        else:
            missed, steps = True, steps * 3 // 2
        if best and missed:
            return best
    sys.exit(f"{name}: these runs were all {'too short' if missed else 'longer than needed'}; choose other --steps")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.time_to_accuracy", description=__doc__)
    parser.add_argument("celeba")
    parser.add_argument("lfw")
    parser.add_argument("--target", type=float, default=0.95)
    parser.add_argument("--steps", type=int, nargs=2, default=(3000, 6750), help="of our first run, and of the peer's")
    parser.add_argument("--tuning-steps", type=int, default=2000)
    given = parser.parse_args()
    crop = head_crop(*CONFIG.crop, zoom=CONFIG.zoom)
    faces = facejax.face_set(given.celeba, crop=crop).photographed(2)
    weights = sum(x.size for x in jax.tree.leaves(model_from(CONFIG, faces).variables["network"]["params"]))
    assert weights == sum(x.numel() for x in torch_network().parameters())
    development, test = (accuracy_on(view, given.lfw, crop) for view in ("view1-train", "view1"))

    way = fastest_way(faces)
    their_training = partial(train_theirs, faces, way, tuned(faces, way, given.tuning_steps, development))
    compiling = []
    ours = seconds_to_reach(given.target, "facejax", partial(train_ours, faces, compiling), test, given.steps[0])
    theirs = seconds_to_reach(given.target, str(way), their_training, test, given.steps[1])
    report(f"Training to {given.target:.0%}", ours, f"{way}, ArcFace and SGD", theirs, sum(compiling))


if __name__ == "__main__":
    main()
