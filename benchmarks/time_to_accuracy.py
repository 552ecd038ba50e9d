"""Training time to 95% on LFW View 1's test pairs, from CelebA: python -m benchmarks.time_to_accuracy --help

It races recipes, not frameworks. Ours is the triplet experiment's `celeba` preset, which was tuned partly on View 1.
The peer is the same network in PyTorch, with ArcFace and SGD. It gets our crops, augmentation, sampled classes, growing
margin and mirrored embeddings, and its settings are tuned one by one on View 1's training pairs. Those short runs
favour too low a rate, so the long ones take theirs from `--rates`.

A schedule must end to be judged, so each side makes whole runs, ever longer, until one reaches the target.
So a ratio may be off by the gap between two lengths, and it rests on one seed and 1,000 pairs. If no run of the peer's
arrives, its longest gives the least that the ratio can be, with settings that were tuned in much shorter runs.
A machine drifts over the hours that this takes, so the steps' times come from shorter runs in turn, without compiling.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import facejax
from benchmarks.backbone_step import arcface_loss
from benchmarks.pytorch import DEVICE, WAYS, standardised, tensor
from benchmarks.timing import race, report, seconds
from benchmarks.torch_backbones import compact_net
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
CHOICES = {"scale": (32, 16), "rate": (0.1, 0.03, 0.01), "margin": (0.5, 0.25)}
USUAL = {name: values[0] for name, values in CHOICES.items()}
OUR_TIMED_STEPS = 740  # Our sampler looks for lookalikes at the start, and then every 750 steps.
THEIR_TIMED_STEPS = 150  # Before ours, and again after.
augment = jax.jit(facejax.Augmentation(CONFIG.train.augmentation).__call__)


def torch_network():
    sizes = CONFIG.model
    return compact_net((1, *CONFIG.crop), sizes.widths, sizes.depths, sizes.features)


class Peer:
    """One training of the PyTorch network, with InsightFace's momentum, clipping and schedule."""

    def __init__(self, faces, way, steps, scale, rate, margin):
        torch.manual_seed(0)
        self.faces, self.way, self.steps, self.scale, self.margin = faces, way, steps, scale, margin
        self.people, self.labels, self.rng = People(faces.people), faces.labels(), np.random.default_rng(0)
        self.network = torch_network().to(DEVICE, memory_format=way.layout)
        self.centres = nn.Parameter(0.01 * torch.randn(len(self.people.counts), CONFIG.model.features, device=DEVICE))
        weights = [*self.network.parameters(), self.centres]
        self.optimizer = torch.optim.SGD(weights, rate, 0.9, weight_decay=5e-4, fused=True)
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
    """The trained peer, and its median seconds a step, which leaves out any compiling."""
    torch.compiler.reset()
    peer = Peer(faces, way, steps, **settings)
    return peer, float(np.median([seconds(peer.step) for _ in range(steps)]))


def train_ours(faces, steps):
    """The trained model, its seconds a step, and the seconds of compiling that those leave out."""
    compiling = []

    def count(event, duration, **_):
        if event.startswith("/jax/core/compile/") and not event.endswith("jaxpr_trace_duration"):  # Traces nest.
            compiling.append(duration)

    jax.monitoring.register_event_duration_secs_listener(count)
    started = time.perf_counter()
    model = triplet_task(model_from(CONFIG, faces), faces, CONFIG, steps).run(None, 0, math.inf)
    taken = time.perf_counter() - started
    jax.monitoring.unregister_event_duration_listener(count)
    return model, (taken - sum(compiling)) / steps, sum(compiling)


class Runs:
    """The accuracies of whole trainings, on View 1's two lists. Each is kept in a folder, and so is trained once."""

    def __init__(self, celeba, lfw, folder):
        crop = head_crop(*CONFIG.crop, zoom=CONFIG.zoom)
        self.faces = facejax.face_set(celeba, crop=crop).photographed(2)
        self.source = open_source(f"lfw:{lfw}")
        self.lfw = prepare_source(self.source, crop, False, None)
        self.way = fastest_way(self.faces)
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def ours(self, steps):
        return self.kept(f"facejax, {steps} steps", lambda: train_ours(self.faces, steps)[0])

    def theirs(self, steps, settings):
        name = ", ".join(["PyTorch", f"{steps} steps", *(f"{key} {value}" for key, value in settings.items())])
        return self.kept(name, lambda: train_theirs(self.faces, self.way, settings, steps)[0])

    def kept(self, name, train):
        file = self.folder / f"{name}.json"
        if not file.exists():
            model = train()
            file.write_text(json.dumps({view: self.accuracy(model, view) for view in ("view1-train", "view1")}))
        print(f"{name}: {file.read_text()}", file=sys.stderr)
        return json.loads(file.read_text())

    def accuracy(self, model, view):
        used, pairs = read_pairs(self.source.views[view]()[0], self.lfw.names, self.lfw.people).compact()
        a, b = np.asarray(unit(model.embed_crops(self.lfw[used])))[pairs.indices.T]
        return float(judged_right(1 - np.sum(a * b, 1), pairs.same, pairs.folds).mean())


def tuned(runs, steps):
    """The peer's best settings, changing one at a time."""
    best = USUAL
    for name, values in CHOICES.items():
        tried = [{**best, name: value} for value in values]
        best = max(tried, key=lambda settings: runs.theirs(steps, settings)["view1-train"])
    return best


def steps_to_reach(target, run, lengths):
    """The shortest of these runs that reaches the target, or None. A shorter one must have missed it."""
    enough = next((steps for steps in sorted(lengths) if run(steps)["view1"] >= target), None)
    if enough == min(lengths):
        sys.exit(f"{enough} steps may be more than are needed; give shorter runs too")
    return enough


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.time_to_accuracy", description=__doc__)
    parser.add_argument("celeba")
    parser.add_argument("lfw")
    parser.add_argument("folder", help="keeps each run's accuracy, to resume; other data or code need a new one")
    parser.add_argument("--target", type=float, default=0.95)
    parser.add_argument("--ours", type=int, nargs="+", default=(3000, 6750, 10000), help="the steps of our runs")
    parser.add_argument("--theirs", type=int, nargs="+", default=(10000, 20000), help="and of the peer's")
    parser.add_argument("--rates", type=float, nargs="+", default=(0.01, 0.03), help="its learning rate in each")
    parser.add_argument("--tuning-steps", type=int, default=1000)
    given = parser.parse_args()
    rates = dict(zip(given.theirs, given.rates, strict=True))
    runs = Runs(given.celeba, given.lfw, given.folder)
    weights = sum(x.size for x in jax.tree.leaves(model_from(CONFIG, runs.faces).variables["network"]["params"]))
    assert weights == sum(x.numel() for x in torch_network().parameters())

    settings = tuned(runs, given.tuning_steps)
    our_steps = steps_to_reach(given.target, runs.ours, given.ours) or sys.exit("None of our runs is long enough")
    enough = steps_to_reach(given.target, lambda steps: runs.theirs(steps, settings | {"rate": rates[steps]}), rates)
    their_steps = enough or max(given.theirs)

    _, before = train_theirs(runs.faces, runs.way, settings, THEIR_TIMED_STEPS)
    _, our_step, compiling = train_ours(runs.faces, OUR_TIMED_STEPS)
    _, after = train_theirs(runs.faces, runs.way, settings, THEIR_TIMED_STEPS)
    print(f"A step: {our_step:.3f} s; the peer's, before and after: {before:.3f} and {after:.3f} s", file=sys.stderr)
    job = f"Training to {given.target:.1%}, in {our_steps} steps"
    peer = f"{runs.way}, {'in' if enough else 'not within'} {their_steps} steps"
    report(job, our_steps * our_step, peer, their_steps * (before + after) / 2, compiling)


if __name__ == "__main__":
    main()
