"""One whole triplet training step, beside the same network in PyTorch with pytorch-metric-learning.

Both sides resize the faces, run forward, mine every triplet, run backward and take an AdamW step. Only ours augments.
"""

import jax
import numpy as np
import torch
from pytorch_metric_learning import distances, losses
from torch import nn
from torch.nn import functional as F

from benchmarks.pytorch import DEVICE, WAYS, finish, full_precision, our_step, random_faces, tensor
from benchmarks.timing import compare
from experiments.triplet import get_config
from facejax.detection.align import head_crop
from facejax.losses import triplet_loss
from facejax.runs.triplet import model_from, triplet_task


def torch_network(params):
    def conv(name):
        weight = tensor(params[name]).permute(0, 3, 1, 2)
        layer = nn.Conv2d(weight.shape[1], len(weight), weight.shape[2], bias=False)
        layer.weight.data = weight.contiguous()
        return layer

    layers = []
    for layer in map(conv, ("conv0", "conv1", "conv2")):
        layers += [layer, nn.MaxPool2d(2), nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True)]
    top, weight = conv("top"), tensor(params["dense"])[:, 0, 0]
    dense = nn.Linear(*weight.shape[::-1], bias=False)
    dense.weight.data = weight
    layers += [top, nn.BatchNorm2d(top.out_channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.BatchNorm1d(len(weight)))


def torch_step(network, batch, size, layout, mixed):
    network = network.to(DEVICE, memory_format=layout)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    loss = losses.TripletMarginLoss(0.2, distance=distances.LpDistance(power=2))
    faces, labels = tensor(batch["faces"]).permute(0, 3, 1, 2), tensor(batch["labels"])

    def step():
        x = faces.float().contiguous(memory_format=layout)
        x = (x - x.mean((1, 2, 3), keepdim=True)) / (x.std((1, 2, 3), keepdim=True) + 8)
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, mixed):
            embeddings = network(F.interpolate(x, size, mode="bilinear", antialias=True))
        value = loss(embeddings.float(), labels)
        value.backward()
        optimizer.step()
        finish()
        return value

    return step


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
    peers = {}
    for name, (layout, mixed) in WAYS.items():
        peers[name] = torch_step(torch_network(variables["params"]), batch, model.network.size, layout, mixed)
        with full_precision():
            expected = peers[name]().item()
        np.testing.assert_allclose(
            triplet_loss(embeddings, batch["labels"], "all")[0], expected, 0.02 if mixed else 0.002
        )
    compare(f"Triplet step, batch {people * photographs}", ours, peers, rounds=5, round_seconds=0.5)


if __name__ == "__main__":
    race(16, 4)
    race(32, 16)
