import numpy as np
import pytest
from safetensors.numpy import save_file

TORCHVISION = {
    "vgg16": [[0, 2], [5, 7], [10, 12, 14], [17, 19, 21], [24, 26, 28]],
    "vgg19": [[0, 2], [5, 7], [10, 12, 14, 16], [19, 21, 23, 25], [28, 30, 32, 34]],
}


@pytest.fixture(scope="session")
def narrow_vgg(tmp_path_factory):
    """Files in timm's layout, with few channels and random weights, by the network's name."""
    rng, files = np.random.default_rng(0), {}
    for name, blocks in TORCHVISION.items():
        tensors, inputs = {}, 3
        for width, numbers in zip((6, 8, 10, 12, 12), blocks, strict=True):
            for number in numbers:
                tensors[f"features.{number}.weight"] = rng.normal(0, (2 / 9 / inputs) ** 0.5, (width, inputs, 3, 3))
                tensors[f"features.{number}.bias"], inputs = rng.normal(0.1, 0.1, width), width
        files[name] = tmp_path_factory.mktemp("vgg") / "model.safetensors"
        save_file({key: value.astype(np.float32) for key, value in tensors.items()}, files[name])
    return files
