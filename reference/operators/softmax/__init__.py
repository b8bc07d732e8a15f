"""Softmax, its logarithm and their gradients, and the losses that are built on them.

forward.py    SoftmaxV2, LogSoftmaxV2 and ScaledMaskedSoftmaxV2
gradients.py  SoftmaxGrad and LogSoftmaxGrad
axes.py       the axes along which those are taken
losses.py     NLLLoss and CrossEntropyLoss
targets.py    the shapes and aims of the losses

The patterns of scores, such as "contenders", are in ../../domain/scores.py.
"""
