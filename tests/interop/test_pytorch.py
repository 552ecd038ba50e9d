"""The field's two usual networks, as PyTorch exports them. These run where the `bench` extra is installed."""

import jax
import numpy as np
import onnxruntime
import pytest

import facejax

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


class Residual(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body = body
        self.shortcut = shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class View(nn.Module):
    def forward(self, x):
        return x.view(x.size(0), -1)


def layer(inputs, outputs, side, stride=1, groups=1, linear=False, padded=True):
    conv = nn.Conv2d(inputs, outputs, side, stride, side // 2 * padded, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.Identity() if linear else nn.PReLU(outputs))


def mobile_face_net():
    layers = [layer(3, 64, 3, 2), layer(64, 64, 3, groups=64)]
    inputs = 64
    for expansion, outputs, blocks, first_stride in (
        (2, 64, 5, 2),
        (4, 128, 1, 2),
        (2, 128, 6, 1),
        (4, 128, 1, 2),
        (2, 128, 2, 1),
    ):
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = inputs * expansion
            body = nn.Sequential(
                layer(inputs, wide, 1), layer(wide, wide, 3, stride, wide), layer(wide, outputs, 1, linear=True)
            )
            layers.append(Residual(body) if stride == 1 else body)
            inputs = outputs
    top = [
        layer(128, 512, 1),
        layer(512, 512, 7, groups=512, linear=True, padded=False),
        layer(512, 128, 1, linear=True),
    ]
    return nn.Sequential(*layers, *top, View())


def iresnet_18():
    layers = [layer(3, 64, 3)]
    inputs = 64
    for outputs in (64, 128, 256, 512):
        for stride in (2, 1):
            body = [nn.BatchNorm2d(inputs), layer(inputs, outputs, 3), layer(outputs, outputs, 3, stride, linear=True)]
            layers.append(
                Residual(nn.Sequential(*body), layer(inputs, outputs, 1, 2, linear=True) if stride == 2 else None)
            )
            inputs = outputs
    top = [nn.BatchNorm2d(512), nn.Flatten(), nn.Dropout(0.4), nn.Linear(512 * 49, 512), nn.BatchNorm1d(512)]
    return nn.Sequential(*layers, *top)


@pytest.mark.parametrize("make", [mobile_face_net, iresnet_18])
@pytest.mark.parametrize(
    ("precision", "options"),
    [
        (torch.float32, {"dynamo": False, "opset_version": 11, "dynamic_axes": {"x": {0: "n"}}}),
        # Folding in the batch norms would round the weights again, and so export a slightly different network.
        (torch.float16, {"dynamo": False, "opset_version": 17, "do_constant_folding": False}),
        (torch.float32, {"dynamo": True}),
    ],
)
def test_embeddings_and_gradients_agree(make, precision, options, rng, tmp_path):
    if options["dynamo"]:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    network = make()
    with torch.no_grad():
        for module in network.modules():
            module.momentum = None  # So that the batch statistics are real ones, and two faces embed differently.
        network(torch.rand(8, 3, 112, 112) * 2 - 1)
    network.eval().to(precision)
    example = torch.zeros(1, 3, 112, 112, dtype=precision)
    torch.onnx.export(network, (example,), tmp_path / "net.onnx", input_names=["x"], **options)
    model = facejax.load_model(tmp_path / "net.onnx")

    crops = rng.uniform(0, 255, (3, 112, 112, 3)).astype(np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    inputs = (crops.transpose(0, 3, 1, 2) / 127.5 - 1).astype(example.numpy().dtype)
    expected = np.float32([session.run(None, {"x": x[None]})[0][0] for x in inputs])
    cosines = model.embed_crops(crops) @ (expected / np.linalg.norm(expected, axis=1, keepdims=True)).T
    assert cosines.diagonal().min() > 0.9999 and cosines[0, 1] < 0.9

    pixels = torch.tensor(crops, requires_grad=True)
    nn.functional.normalize(network.float()(pixels.permute(0, 3, 1, 2) / 127.5 - 1))[:, 0].sum().backward()
    gradient = jax.jit(jax.grad(lambda crops, variables: model.apply(variables, crops)[:, 0].sum()))(
        crops, model.variables
    )
    assert np.corrcoef(np.ravel(gradient), pixels.grad.ravel())[0, 1] > 0.999
    assert np.linalg.norm(gradient) == pytest.approx(pixels.grad.norm().item(), rel=0.01)
