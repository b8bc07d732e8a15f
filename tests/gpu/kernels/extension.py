"""CUDA kernels for 2·x, which are built by their first call."""

from functools import cache

from torch.utils.cpp_extension import load_inline

DECLARATION = "at::Tensor doubled(at::Tensor x, int64_t surplus, int64_t threads);"
SOURCE = """
__global__ void kernel(float *out, const float *x, int64_t n) {
    int64_t at = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at < n) out[at] = 2 * x[at];
}

at::Tensor doubled(at::Tensor x, int64_t surplus, int64_t threads) {
    at::Tensor out = at::empty_like(x);
    int64_t n = x.numel() + surplus;
    kernel<<<n / threads + 1, threads>>>(out.data_ptr<float>(), x.data_ptr<float>(), n);
    return out;
}
"""


@cache
def built():
    return load_inline("opcert_doubling", DECLARATION, SOURCE, functions=["doubled"])


def right(x):
    return built().doubled(x, 0, 256)


def writes_past_its_output(x):
    return built().doubled(x, 1, 256)


def too_many_threads(x):
    """The launch fails, and nothing asks whether it did."""
    return built().doubled(x, 0, 2048 if x.numel() > 100 else 256)
