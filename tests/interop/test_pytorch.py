"""The field's two usual networks, as PyTorch exports them. These run where the `bench` extra is installed."""

import jax
import numpy as np
import onnxruntime
import pytest

import facejax

torch = pytest.importorskip("torch")
backbones = pytest.importorskip("benchmarks.torch_backbones")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("make", ["mobile_face_net", "iresnet"])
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
    network = getattr(backbones, make)()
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
    torch.nn.functional.normalize(network.float()(pixels.permute(0, 3, 1, 2) / 127.5 - 1))[:, 0].sum().backward()
    gradient = jax.jit(jax.grad(lambda crops, variables: model.apply(variables, crops)[:, 0].sum()))(
        crops, model.variables
    )
    assert np.corrcoef(np.ravel(gradient), pixels.grad.ravel())[0, 1] > 0.999
    assert np.linalg.norm(gradient) == pytest.approx(pixels.grad.norm().item(), rel=0.01)
