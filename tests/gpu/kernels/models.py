import torch


def double(x):
    return 2 * x


def softmax(x):
    return x.softmax(-1)


def matmul(a, b):
    return a @ b


def convolution(x, weight):
    return torch.nn.functional.conv2d(x, weight)


def ramp_made_on_the_gpu(x):
    return x + torch.arange(x.shape[-1], device="cuda")


def ramp_moved_to_the_gpu(x):
    return x.cuda() + torch.arange(x.shape[-1]).to("cuda")


def ramp(x):
    return x + torch.arange(x.shape[-1], device=x.device)


def add(x, y):
    return x + y
