"""Attention and rotary embeddings, by the definitions of ONNX opset 23."""
