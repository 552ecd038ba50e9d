"""Networks that are data: a list of ONNX operators, run as a pure JAX function."""
