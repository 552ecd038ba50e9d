"""One training step of the 27 DeepID networks, beside the same networks in PyTorch.

Both sides cut the patches, run forward and backward, and take an AdamW step. Only ours also augments the faces.
"""

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.timing import peak_gigabytes, race, seconds
from experiments.deepid import get_config
from facejax.data.faceset import FaceSet
from facejax.detection.align import head_crop
from facejax.training.deepid import build_network, identity_task, initial_state
from facejax.training.loop import State, update_function

PEOPLE, BATCH = 1000, 64


def tensor(array):
    return torch.tensor(np.asarray(array))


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
            nn.Parameter(tensor(params["centres"])),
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


def torch_step(params, boxes, batch, layout):
    networks = nn.ModuleList(TorchPatchNetwork(jax.tree.map(lambda x, i=i: x[i], params)) for i in range(len(boxes)))
    networks = networks.to(memory_format=layout)
    optimizer = torch.optim.AdamW(networks.parameters(), fused=True)
    faces, labels = tensor(batch["faces"]).permute(0, 3, 1, 2), tensor(batch["labels"]).long()
    windows = [[max(0, round(edge)) for edge in box] for box in boxes]

    def step():
        x = faces.float().contiguous(memory_format=layout)
        x = (x - x.mean((1, 2, 3), keepdim=True)) / (x.std((1, 2, 3), keepdim=True) + 8)
        optimizer.zero_grad()
        for network, (x1, y1, x2, y2) in zip(networks, windows, strict=True):
            network(F.interpolate(x[:, :, y1:y2, x1:x2], (31, 31), mode="bilinear"), labels).backward()
        optimizer.step()

    return networks, step


def check_agreement(network, params, extras, theirs, labels):
    from facejax.losses.identity import identity_loss

    patches = np.random.default_rng(1).normal(size=(3, 31, 31, BATCH)).astype(np.float32)
    first, stats = jax.tree.map(lambda x: x[0], (params, extras["batch_stats"]))

    def loss(params):
        variables = {"params": params["network"], "batch_stats": stats}
        features, _ = network.patch_network().apply(variables, patches, True, mutable="batch_stats")
        return identity_loss(features, params["centres"], labels)[0]

    value, gradient = jax.jit(jax.value_and_grad(loss))(first)
    expected = theirs(tensor(patches).permute(3, 0, 1, 2), tensor(labels).long())
    expected.backward()
    np.testing.assert_allclose(value, expected.item(), rtol=1e-4)
    np.testing.assert_allclose(gradient["network"]["conv1"], theirs.conv1.grad.permute(0, 2, 3, 1), atol=5e-3)


def main():
    rng, config, rows = np.random.default_rng(0), get_config(), np.arange(2 * PEOPLE)
    pixels = rng.integers(256, size=(len(rows), 80, 64, 3), dtype=np.uint8)
    faces = FaceSet(pixels, rows, rows.astype(str), (rows // 2).astype(str), rows >= 0, head_crop(80, 64), "random")
    network = build_network(config.model, faces)
    task, (params, extras) = identity_task(network, faces, config.train, 1000), initial_state(network, faces, BATCH, 0)
    batch = {**task.batch(rng, None), "keys": rng.integers(2**32, size=(BATCH, 2), dtype=np.uint32)}

    jobs = {}
    for name, layout in {"PyTorch": torch.contiguous_format, "PyTorch, channels last": torch.channels_last}.items():
        networks, jobs[name] = torch_step(params, network.boxes, batch, layout)
        check_agreement(network, params, extras, networks[0], batch["labels"])
        jobs[name]()

    state = State(params, extras, task.optimizer.init(params), np.int32(0))
    update = jax.jit(update_function(task), static_argnums=2, donate_argnums=0)

    def ours():
        nonlocal state
        state, metrics = update(state, batch, None)
        return metrics

    compiling = seconds(ours)
    times = race({"facejax": ours, **jobs}, round_seconds=1)
    for name, time in times.items():
        print(
            f"{name:24}{1e3 * time:6.0f} ms a step {BATCH / time:6.0f} photographs a second "
            f"{time / times['facejax']:5.2f}×"
        )
    print(f"facejax compiled in {compiling:.1f} s; both sides together peaked at {peak_gigabytes():.1f} GB")


if __name__ == "__main__":
    main()
