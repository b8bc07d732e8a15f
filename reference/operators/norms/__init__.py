"""Normalisation: by the root mean square, or by the mean and the variance.

A *row* is the elements that are normalised together. gamma and beta are the weight and the bias,
and rstd is the reciprocal of the standard deviation.

rms.py        RmsNorm and its variants
layer.py      LayerNorm and its variants
channels.py   GroupNormV2 and BatchNormV3
gradients.py  RmsNormGrad and LayerNormGradV3
shapes.py     the shapes and the values of epsilon that they share
aims.py       rows that are hard to normalise
"""
