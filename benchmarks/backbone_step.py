"""One whole ArcFace training step, beside PyTorch: IResNet-50 at a batch of 128 on a GPU, or else MobileFaceNet at 32.

Both sides mirror the faces, run forward, take the softmax over 1,000 people, run backward, clip and take an SGD step.
"""

import jax
import torch
from torch.nn import functional as F

import facejax
from benchmarks.pytorch import DEVICE, WAYS, our_step, random_faces, tensor, torch_step
from benchmarks.timing import compare
from benchmarks.torch_backbones import iresnet, mobile_face_net
from facejax.losses.heads import ArcFace
from facejax.ops.augment import mirror_half
from facejax.training.embedding import EmbeddingTask

PEOPLE = 1000


def arcface_loss(embeddings, centres, labels, scale=64, margin=0.5):
    cosines = F.normalize(embeddings.float()) @ F.normalize(centres).T
    own = cosines.gather(1, labels[:, None]).clamp(-1 + 1e-6, 1 - 1e-6)
    return F.cross_entropy(scale * cosines.scatter(1, labels[:, None], (own.acos() + margin).cos()), labels)


def their_step(network, features, batch, way):
    network = network.to(DEVICE, memory_format=way.layout)
    centres = torch.nn.Parameter(0.01 * torch.randn(PEOPLE, features, device=DEVICE))
    optimizer = torch.optim.SGD([*network.parameters(), centres], 0.02, 0.9, weight_decay=5e-4, fused=True)
    faces = tensor(batch["faces"]).permute(0, 3, 1, 2).contiguous(memory_format=way.layout)
    labels = tensor(batch["labels"]).long()

    @way.compile
    def loss(faces, labels):
        mirrored = torch.rand(len(faces), 1, 1, 1, device=DEVICE) < 0.5
        with way.autocast():
            embeddings = network(torch.where(mirrored, faces.flip(3), faces) / 127.5 - 1)
        return arcface_loss(embeddings, centres, labels)

    def find_gradients():
        loss(faces, labels).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)

    return torch_step(optimizer, find_gradients)


def main():
    on_gpu = DEVICE == "cuda"
    name, size = ("IResNet", 128) if on_gpu else ("MobileFaceNet", 32)
    make = (lambda: iresnet((3, 4, 14, 3))) if on_gpu else mobile_face_net
    model = facejax.new_model(name, "arcface")
    weights = sum(x.size for x in jax.tree.leaves(model.variables["network"]["params"]))
    assert abs(weights / sum(x.numel() for x in make().parameters()) - 1) < 0.001
    faces = random_faces(PEOPLE, 2, model.crop)
    parts = ArcFace(ramp=0, classes=0), facejax.PhotoSampler(size), facejax.sgd(0.02, 1000, 5e-4), mirror_half
    job = EmbeddingTask(model, faces, 1000, *parts)
    ours, batch = our_step(job.task(), *job.start(seed=0))
    peers = {str(way): their_step(make(), model.size, batch, way) for way in WAYS}
    compare(f"{name} step, batch {size}", ours, peers, rounds=5, round_seconds=0.5)


if __name__ == "__main__":
    main()
