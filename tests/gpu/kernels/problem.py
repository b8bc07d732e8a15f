"""A KernelBench problem, and its solution."""

import torch

rows, columns = 16, 96


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns, device="cuda"))

    def forward(self, x):
        return x * self.scale


class ModelNew(Model):
    def forward(self, x):
        return self.scale * x


def get_inputs():
    return [torch.randn(rows, columns).cuda()]


def get_init_inputs():
    return []
