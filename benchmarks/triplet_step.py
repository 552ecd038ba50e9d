"""One whole triplet training step, beside the same network in PyTorch.

Both sides resize the faces, run forward, mine every triplet, run backward and take an AdamW step. Only ours augments.
The peer's loss is pytorch-metric-learning's, or one written for batches that go person by person.
"""

from functools import partial

import jax
import numpy as np
import torch
from pytorch_metric_learning import distances, losses
from torch import nn
from torch.nn import functional as F

from benchmarks.pytorch import (
    DEVICE,
    HAS_BFLOAT16,
    WAYS,
    Way,
    full_precision,
    our_step,
    random_faces,
    standardised,
    tensor,
    torch_step,
)
from benchmarks.timing import compare
from benchmarks.torch_backbones import compact_net
from experiments.triplet import get_config
from facejax.detection.align import head_crop
from facejax.losses import triplet_loss
from facejax.runs.triplet import model_from, triplet_task


def torch_network(network, params):
    """This CompactNet, which has no residual blocks, with its weights."""
    theirs = compact_net((3, *network.size), network.widths, network.depths, network.features)
    convolutions = [layer for layer in theirs.modules() if isinstance(layer, nn.Conv2d)]
    for layer, name in zip(convolutions, ("conv0", "conv1", "conv2", "top"), strict=True):
        layer.weight.data = tensor(params[name]).permute(0, 3, 1, 2).contiguous()
    theirs[1].weight.data = tensor(params["dense"])[:, 0, 0]
    return theirs


def grouped_loss(embeddings, labels, photographs):
    """Batch-all, for a batch that has this many photographs of each person in turn."""
    x = F.normalize(embeddings)
    squared = 2 - 2 * x @ x.T
    rows = torch.arange(len(x), device=DEVICE)[:, None]
    positives = rows - rows % photographs + (rows + torch.arange(1, photographs, device=DEVICE)) % photographs
    to_negatives = squared.masked_fill(labels[:, None] == labels, torch.inf)
    hinges = (squared.gather(1, positives)[:, :, None] - to_negatives[:, None] + 0.2).relu()
    return hinges.sum() / (hinges > 0).sum().clamp(min=1)


def their_loss(network, batch, size, way, loss):
    network = network.to(DEVICE, memory_format=way.layout)
    faces, labels = tensor(batch["faces"]).permute(0, 3, 1, 2), tensor(batch["labels"])

    @way.compile
    def embed(faces):
        with way.autocast():
            return network(F.interpolate(standardised(faces, way.layout), size, mode="bilinear", antialias=True))

    return lambda: loss(embed(faces).float(), labels)


def their_step(network, batch, size, way, loss):
    value = their_loss(network, batch, size, way, loss)
    return torch_step(torch.optim.AdamW(network.parameters(), fused=True), lambda: value().backward())


def race(people, photographs):
    config = get_config()
    config.train.update(people=people, photographs=photographs, mining="all", warm_start=0.0)
    faces = random_faces(200, photographs, head_crop(*config.crop))
    model = model_from(config, faces)
    job = triplet_task(model, faces, config, 1000)
    ours, batch = our_step(job.task(), *job.start(seed=0))
    variables = model.variables["network"]
    with jax.default_matmul_precision("highest"):
        embeddings, _ = model.network.apply(variables, np.float32(batch["faces"]), True, mutable="batch_stats")
    network, size = partial(torch_network, model.network, variables["params"]), model.network.size
    library = losses.TripletMarginLoss(0.2, distance=distances.LpDistance(power=2))
    grouped = partial(grouped_loss, photographs=photographs)
    for loss in (library, grouped):
        with full_precision():
            expected = their_loss(network(), batch, size, Way(), loss)().item()
        np.testing.assert_allclose(triplet_loss(embeddings, batch["labels"], "all")[0], expected, 0.002)
    peers = {str(way): their_step(network(), batch, size, way, way.compile(grouped)) for way in WAYS}
    peers["PyTorch with PML"] = their_step(network(), batch, size, Way(True, HAS_BFLOAT16), library)
    compare(f"Triplet step, batch {people * photographs}", ours, peers, rounds=5, round_seconds=0.5)


if __name__ == "__main__":
    race(16, 4)
    race(32, 16)
