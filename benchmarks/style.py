"""Time to reach the loss of neural-style's 300 L-BFGS steps: python -m benchmarks.style CONTENT STYLE SIZE

Both sides get timm's VGG-16 and one objective. The peer runs in the fastest of PyTorch's ways. Times run from loading
the weights to the last step, without compiling.
"""

import contextlib
import io
import re
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

import facejax
from benchmarks.pytorch import DEVICE, WAYS, Way
from benchmarks.timing import race, report
from facejax.interop.timm import timm_file
from facejax.models.vgg import BLOCKS, VGG, layer_names
from facejax.style.objective import load_network
from facejax.style.settings import Settings

CONTENT_WEIGHT, STYLE_WEIGHT, TV_WEIGHT = 1.0, 1e6, 1e-6  # In the peer's terms.
CHANNELS = (64, 128, 256, 512, 512)


def timm_weights():
    return {
        key.removeprefix("features."): value
        for key, value in load_file(timm_file("vgg16")).items()
        if key.startswith("features.")
    }


def torch_vgg():
    """The peer's network. It takes BGR from 0 to 256 less Caffe's mean, so the first layer absorbs the difference."""
    from neural_style.loader.CaffeLoader import buildSequential, channel_list, vgg16_dict

    features = buildSequential(channel_list["VGG-16"], "max")
    weights = timm_weights()
    deviation, mean = (torch.tensor(values)[:, None, None] for values in (VGG.deviation, VGG.mean))
    caffe_mean = torch.tensor([123.68, 116.779, 103.939])[:, None, None] / 256
    weights["0.bias"] += (weights["0.weight"] * (caffe_mean - mean) / deviation).sum((1, 2, 3))
    weights["0.weight"] = (weights["0.weight"] / (256 * deviation)).flip(1)
    features.load_state_dict(weights)
    return features, vgg16_dict


@cache
def sequential_in(way):
    """A class for the peer's network, which has no settings for these ways."""

    class Network(torch.nn.Sequential):
        def forward(self, image):
            if not image.requires_grad:  # It is taking its targets.
                self.to(memory_format=way.layout)
                return super().forward(image)
            with way.autocast():
                return self.layers(image.contiguous(memory_format=way.layout))

        @way.compile
        def layers(self, x):
            for layer in self:
                x = layer(x)
            return x

    return Network


def peer(content, style, size, init, way, steps=300):
    """Its seconds, and its loss at each step."""
    sys.argv = ["neural-style"]
    from neural_style import neural_style as tool

    device = "0 -backend cudnn -cudnn_autotune" if DEVICE == "cuda" else "c"
    flags = (
        f"-gpu {device} -image_size {size} -init {init} -num_iterations {steps} -print_iter 1 -save_iter 0 "
        f"-content_weight {CONTENT_WEIGHT} -style_weight {STYLE_WEIGHT} -tv_weight {TV_WEIGHT}"
    )
    files = ["-content_image", content, "-style_image", style, "-output_image", content.with_name("peer.png")]
    tool.params = tool.parser.parse_args([*flags.split(), *map(str, files)])
    tool.loadCaffemodel = lambda *_: torch_vgg()
    tool.nn = SimpleNamespace(**{**vars(torch.nn), "Sequential": sequential_in(way)})
    torch.manual_seed(0)  # Its own `-seed` would also restrict cuDNN.
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        tool.main()
    return time.perf_counter() - started, [float(loss) for loss in re.findall(r"Total loss: (\S+)", printed.getvalue())]


def fastest_way(content, style, size):
    """By a few steps in each. The peer has then been compiled."""
    trials = {way: partial(peer, content, style, size, "image", way, steps=8) for way in WAYS}
    for trial in trials.values():
        trial()
    times = race(trials, rounds=3)
    print(*(f"{way}: {taken:.1f} s" for way, taken in times.items()), sep="; ", file=sys.stderr)
    return min(times, key=times.get)


def check_activations(content):
    """Every layer, against PyTorch on timm's weights as they are."""
    from torchvision.models import vgg16

    features, image = vgg16().features, facejax.read_image(content).astype(np.float32) / 255
    features.load_state_dict(timm_weights())
    names = layer_names(BLOCKS["vgg16"])
    network, variables = load_network(Settings(padding="zeros", style_layers=names))
    ours, x = (
        network.apply(variables, image, names),
        torch.tensor((image - VGG.mean) / VGG.deviation).float().permute(2, 0, 1),
    )
    errors, names = [], iter(names)
    for layer in features:
        x = layer(x).detach()
        if isinstance(layer, torch.nn.ReLU):
            errors.append(np.abs(ours[next(names)] - x.permute(1, 2, 0).numpy()).max() / x.max().item())
    assert max(errors) < 1e-4
    print(f"All {len(errors)} layers match PyTorch within {max(errors):.0e} of their largest value.", file=sys.stderr)


def same_objective(height, width):
    """The peer averages over a layer's entries where the paper sums, and its pixels run to 256."""
    return {
        "size": 0,
        "scales": 1,
        "normalise": False,
        "padding": "zeros",
        "content_weight": 2 * CONTENT_WEIGHT / ((height // 8) * (width // 8) * 512),
        "style_weight": STYLE_WEIGHT,
        "layer_weights": [4 / channels**2 for channels in CHANNELS],
        "tv_weight": 256 * TV_WEIGHT,
        "tv_power": 1,
    }


def shrunk(path, size, target):
    """Both sides read the same pixels, whatever filter each would resize with."""
    image = Image.fromarray(facejax.read_image(path))
    image.resize([round(side * size / max(image.size)) for side in image.size], Image.Resampling.LANCZOS).save(target)
    return target


def main(content, style, size):
    with tempfile.TemporaryDirectory() as folder:
        content, style = (
            shrunk(path, int(size), Path(folder) / name) for path, name in ((content, "c.png"), (style, "s.png"))
        )
        settings = same_objective(*facejax.read_image(content).shape[:2])
        check_activations(content)
        way = fastest_way(content, style, size)
        started = time.perf_counter()
        at_content = facejax.stylize(content, style, **settings, steps=1).history[0]["loss"]
        compiling = time.perf_counter() - started
        for init in ("random", "image"):
            seconds, losses = peer(content, style, size, init, way)
            if way.bfloat16:  # Rounding may stall it, which must not make our target easier.
                losses += peer(content, style, size, init, Way())[1]
            if init == "image":
                np.testing.assert_allclose(at_content, losses[0], rtol=0.03)
            started = time.perf_counter()
            history = facejax.stylize(content, style, **settings, steps=300, target_loss=min(losses)).history
            ours = time.perf_counter() - started
            assert history[-1]["loss"] <= min(losses)
            job = f"Style, {size} px, in {len(history)} steps"
            report(job, ours, f"neural-style `-init {init}`, {way}", seconds, compiling)


if __name__ == "__main__":
    main(*sys.argv[1:])
