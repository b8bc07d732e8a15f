"""Attention and rotary embeddings, by the definitions of ONNX opset 23.

scaled_dot_product.py  Attention
aims.py                its hard queries, keys, values and masks
rotary.py              RotaryEmbedding
"""
