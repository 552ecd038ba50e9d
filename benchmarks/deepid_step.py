"""One training step of the 27 DeepID networks, beside the same networks in PyTorch.

Both sides cut the patches, run forward and backward, and take an AdamW step. Only ours also augments the faces.
"""

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.pytorch import DEVICE, WAYS, full_precision, our_step, random_faces, standardised, tensor, torch_step
from benchmarks.timing import compare
from experiments.deepid import get_config
from facejax.detection.align import head_crop
from facejax.losses import identity_loss
from facejax.runs.deepid import patch_task

PEOPLE, BATCH = 1000, 64


class TorchPatchNetwork(nn.Module):
    """For 31 × 31 patches, starting from our weights."""

    def __init__(self, params):
        super().__init__()
        weights = params["network"]
        self.conv1, self.conv2 = (
            nn.Parameter(tensor(weights[name]).permute(0, 3, 1, 2).contiguous()) for name in ("conv1", "conv2")
        )
        self.conv3 = nn.Parameter(tensor(weights["conv3"]).permute(0, 1, 2, 5, 3, 4).flatten(0, 2).contiguous())
        self.conv4 = nn.Parameter(tensor(weights["conv4"])[0, 0].permute(0, 3, 1, 2).flatten(1).contiguous())
        self.dense, self.centres = (
            nn.Parameter(tensor(weights["dense"])[:, 0, 0]),
            nn.Parameter(tensor(params["centres"][0])),
        )
        self.norms = nn.ModuleList([*map(nn.BatchNorm2d, (20, 40, 60)), *map(nn.BatchNorm1d, (80, 160))])

    def forward(self, x, labels):
        x = self.norms[0](F.max_pool2d(F.conv2d(x, self.conv1), 2)).relu()
        x = self.norms[1](F.max_pool2d(F.conv2d(x, self.conv2), 2)).relu()
        regions = torch.cat([x[:, :, i : i + 4, j : j + 4] for i in (0, 2) for j in (0, 2)], 1)
        x = F.max_pool2d(F.conv2d(regions, self.conv3, groups=4), 2).reshape(-1, 2, 2, 60).permute(0, 3, 1, 2)
        pool3 = self.norms[2](x).relu().flatten(1)
        x = torch.cat([pool3, self.norms[3](F.linear(pool3, self.conv4)).relu()], 1)
        cosines = F.linear(F.normalize(self.norms[4](F.linear(x, self.dense))), F.normalize(self.centres))
        return F.cross_entropy(24 * (cosines - 0.25 * F.one_hot(labels, PEOPLE)), labels)


def torch_networks(params):
    members = (jax.tree.map(lambda x, i=i: x[i], params) for i in range(len(params["centres"])))
    return nn.ModuleList(map(TorchPatchNetwork, members)).to(DEVICE)


def their_step(networks, boxes, batch, way):
    networks = networks.to(memory_format=way.layout)
    faces, labels = tensor(batch["faces"]).permute(0, 3, 1, 2), tensor(batch["labels"]).long()
    windows = [[max(0, round(edge)) for edge in box] for box in boxes]
    losses = [way.compile(network) for network in networks]

    def find_gradients():
        x = standardised(faces, way.layout)
        for loss, (x1, y1, x2, y2) in zip(losses, windows, strict=True):
            with way.autocast():
                value = loss(F.interpolate(x[:, :, y1:y2, x1:x2], (31, 31), mode="bilinear"), labels)
            value.backward()

    return torch_step(torch.optim.AdamW(networks.parameters(), fused=True), find_gradients)


def check_agreement(network, params, extras, theirs, labels):
    patches = np.random.default_rng(1).normal(size=(3, 31, 31, BATCH)).astype(np.float32)
    first, stats = jax.tree.map(lambda x: x[0], (params, extras["batch_stats"]))

    def loss(params):
        variables = {"params": params["network"], "batch_stats": stats}
        features, _ = network.patch_network().apply(variables, patches, True, mutable="batch_stats")
        return identity_loss(features, params["centres"][0], labels)[0]

    with jax.default_matmul_precision("highest"):
        value, gradient = jax.jit(jax.value_and_grad(loss))(first)
    with full_precision():
        expected = theirs(tensor(patches).permute(3, 0, 1, 2), tensor(labels).long())
        expected.backward()
    np.testing.assert_allclose(value, expected.item(), rtol=1e-4)
    np.testing.assert_allclose(gradient["network"]["conv1"], theirs.conv1.grad.permute(0, 2, 3, 1).cpu(), atol=5e-3)


def main():
    config, faces = get_config(), random_faces(PEOPLE, 2, head_crop(80, 64))
    job = patch_task(faces, config, 1000)
    network = job.model.network
    params, extras = job.start(seed=0)
    ours, batch = our_step(job.task(), params, extras)
    check_agreement(network, params, extras, torch_networks(params)[0], batch["labels"])
    peers = {str(way): their_step(torch_networks(params), network.boxes, batch, way) for way in WAYS}
    compare("DeepID step, 27 networks on 64 faces", ours, peers, round_seconds=1)


if __name__ == "__main__":
    main()
