"""The triplet loss with its gradient, beside pytorch-metric-learning. With `--memory`, a batch of 8,192 alone."""

import sys

import jax
import numpy as np

from benchmarks.timing import compare, peak_gigabytes, seconds
from facejax.losses import triplet_loss

MINING = ("all", "semihard", "hard")


def batch(size, k):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(size) // k)
    x = rng.normal(size=(size, 128)) + 0.3 * rng.normal(size=(size, 128))[labels]
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32), labels


def ours(x, labels, mining, **options):
    step = jax.jit(jax.value_and_grad(lambda x, labels: triplet_loss(x, labels, mining, **options)[0]))
    x, labels = jax.device_put((x, labels))
    return lambda: step(x, labels)


def theirs(x, labels, mining, squared=True, soft=False):
    import torch
    from pytorch_metric_learning import distances, losses, miners, reducers

    from benchmarks.pytorch import tensor

    distance = distances.LpDistance(normalize_embeddings=False, power=2 if squared else 1)
    reducer = reducers.AvgNonZeroReducer() if mining == "all" else reducers.MeanReducer()
    loss = losses.TripletMarginLoss(0 if soft else 0.2, smooth_loss=soft, distance=distance, reducer=reducer)
    # Its faster semi-hard miner picks one positive for each anchor, where we take them all: a far smaller job. This
    # one covers every anchor and positive, though it keeps all of their semi-hard negatives and not just the nearest.
    miner = {
        "hard": miners.BatchHardMiner(distance=distance),
        "semihard": miners.TripletMarginMiner(0.2, "semihard", distance=distance),
    }.get(mining)
    x, labels = tensor(x).requires_grad_(), tensor(labels)

    def step():
        value = loss(x, labels, miner(x, labels) if miner else None)
        return value.item(), torch.autograd.grad(value, x)[0].cpu().numpy()

    return step


def agree(x, labels, mining, **options):
    (value, gradient), (expected, expected_gradient) = (side(x, labels, mining, **options)() for side in (ours, theirs))
    np.testing.assert_allclose(value, expected, rtol=1e-4, atol=1e-6)
    assert np.linalg.norm(gradient - expected_gradient) <= 2e-3 * np.linalg.norm(expected_gradient) + 1e-7


def check_awkward_batches():
    x, labels = batch(24, 4)
    twins = np.flatnonzero(labels == 0)[:2]
    x[twins[1]] = x[twins[0]]
    for these in (labels, np.where(labels < 3, labels, 9 + np.arange(24)), np.arange(24), 0 * labels):
        for squared in (True, False):
            agree(x, these, "all", squared=squared)
            agree(x, these, "hard", squared=squared)
            agree(x, these, "hard", squared=squared, soft=True)


def main():
    if "--memory" in sys.argv:
        for mining in MINING:
            print(
                f"B = 8192, {mining}: {seconds(ours(*batch(8192, 4), mining)):.1f} s with compiling, peak "
                f"{peak_gigabytes():.2f} GB"
            )
        return
    check_awkward_batches()
    for size, k in ((128, 4), (512, 4), (1800, 40)):
        for mining in MINING:
            peers = {"pytorch-metric-learning": theirs(*batch(size, k), mining)}
            rounds = 2 if size > 1000 and mining != "hard" else 7
            job = f"Triplet loss, {mining}, batch {size:,}"
            compare(job, ours(*batch(size, k), mining), peers, rounds=rounds, round_seconds=0.15)
            if mining != "semihard":
                agree(*batch(size, k), mining)


if __name__ == "__main__":
    main()
