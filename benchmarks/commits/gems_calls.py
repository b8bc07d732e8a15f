"""Calls of FlagGems' operators, with the arguments of the functions in `references.py`."""

import flag_gems
import torch


def layer_norm(x, weight, bias, eps=1e-5):
    return flag_gems.layer_norm(x, weight.shape, weight, bias, eps)[0]


def instance_norm(x, weight, bias, eps=1e-5):
    return flag_gems.instance_norm(x, weight, bias, eps=eps)


def rms_norm(x, weight, eps=1e-6):
    return flag_gems.rms_norm(x, weight.shape, weight, eps)


def largest(x):
    return flag_gems.max(x)


def total(x):
    return flag_gems.sum(x)


def cummin(x, dim=-1):
    return flag_gems.cummin(x, dim)


def cummax(x, dim=-1):
    return flag_gems.cummax(x, dim)


def renorm(x, p=2.0, dim=0, maxnorm=1.0):
    return flag_gems.renorm(x, p, dim, maxnorm)


def histc(x, bins=100, low=0, high=1):
    return flag_gems.histc(x, bins, low, high)


def conv2d(x, weight, bias, stride=1, padding=0, dilation=1):
    return flag_gems.conv2d(x, weight, bias, stride, padding, dilation)


def slice_backward(x, dim=0, start=0, end=1, step=1):
    grad = torch.ops.aten.slice(x, dim, start, end, step).contiguous()
    return flag_gems.slice_backward(grad, x.shape, dim, start, end, step)
