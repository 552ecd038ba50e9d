"""What the training benchmarks share: our step as the loop runs it, and the ways to run PyTorch's."""

from dataclasses import dataclass

import jax
import numpy as np
import torch

from facejax import face_set
from facejax.training.devices import Devices
from facejax.training.update import State

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HAS_BFLOAT16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
torch.backends.cudnn.benchmark = True


@dataclass(frozen=True)
class Way:
    """Settings that may make PyTorch faster. A benchmark tries them all, and reports the fastest."""

    channels_last: bool = False
    bfloat16: bool = False
    compiled: bool = False  # On a GPU, with CUDA graphs.

    def __str__(self):
        return ", ".join(["PyTorch", *(name.replace("_", " ") for name, on in vars(self).items() if on)])

    @property
    def layout(self):
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def autocast(self):
        return torch.autocast(DEVICE, torch.bfloat16, self.bfloat16)

    def compile(self, function):
        mode = "reduce-overhead" if DEVICE == "cuda" else "default"
        return torch.compile(function, mode=mode, dynamic=False) if self.compiled else function


WAYS = [Way(), Way(channels_last=True)]
if HAS_BFLOAT16:
    WAYS.append(Way(channels_last=True, bfloat16=True))
WAYS.append(Way(channels_last=True, bfloat16=HAS_BFLOAT16, compiled=True))


def full_precision():
    """For comparing results. On a GPU, PyTorch's convolutions otherwise round to TF32."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def tensor(array):
    return torch.tensor(np.asarray(array), device=DEVICE)


def standardised(faces, layout):
    x = faces.float().contiguous(memory_format=layout)
    return (x - x.mean((1, 2, 3), keepdim=True)) / (x.std((1, 2, 3), keepdim=True) + 8)


def torch_step(optimizer, find_gradients):
    """A function that takes one step and waits for it. It has taken three, since CUDA graphs need two to record."""

    def step():
        torch.compiler.cudagraph_mark_step_begin()
        optimizer.zero_grad()
        find_gradients()
        optimizer.step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    for _ in range(3):
        step()
    return step


def random_faces(people, each, crop):
    rows = np.arange(people * each)
    pixels = np.random.default_rng(0).integers(256, size=(len(rows), crop.height, crop.width, 3), dtype=np.uint8)
    return face_set(pixels, rows // each, crop=crop, aligned=True)


def our_step(task, params, extras):
    """A function that takes one step, and the batch that it takes it on."""
    batch, devices = task.draw(0, 0, None), Devices(1)
    update = devices.compile(task.update)
    state = devices.replicate(State(params, extras, task.optimizer.init(params), np.int32(0)))

    def step():
        nonlocal state
        state, metrics = update(state, pixels)
        return metrics

    drawn = {**batch, "faces": batch["faces"].pixels()}
    pixels = jax.device_put(drawn)  # As the peer's are.
    return step, drawn
