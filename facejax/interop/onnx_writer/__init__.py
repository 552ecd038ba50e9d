"""From a JAX function to an ONNX graph: it is traced, and each primitive is written as ONNX's operators."""
