"""What the training benchmarks share: our step as the loop runs it, and the ways to run PyTorch's."""

import jax
import numpy as np
import torch

from facejax import face_set
from facejax.training.devices import Devices
from facejax.training.update import State

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Each is a memory format, and whether to use mixed precision, as facejax does on a GPU.
WAYS = {"PyTorch": (torch.contiguous_format, False), "PyTorch, channels last": (torch.channels_last, False)}
if DEVICE == "cuda":
    WAYS |= {f"{name}, bfloat16": (layout, True) for name, (layout, _) in WAYS.items()}
torch.backends.cudnn.benchmark = True


def full_precision():
    """For comparing results. On a GPU, PyTorch's convolutions otherwise round to TF32."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def tensor(array):
    return torch.tensor(np.asarray(array), device=DEVICE)


def finish():
    if DEVICE == "cuda":
        torch.cuda.synchronize()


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
