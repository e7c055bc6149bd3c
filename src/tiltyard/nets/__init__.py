"""Networks. Each part computes in JAX and writes its own ONNX form."""
