"""A stand-in GPU, so that code around a Triton kernel runs unedited on the CPU.

The tensors are on the CPU, but they say that they are on `cuda:0`, and a request for a GPU gives
the CPU. `torch.cuda` and Triton's driver describe an H100. So a guard such as `if x.is_cuda` leads
to the kernel, and not to a fallback.

Only the user's code *sees* the stand-in. PyTorch, Triton and opcert are told the truth.

gpu.py      putting it in place, and what `torch.cuda` and Triton's driver say
tensors.py  what tensors say, and where new ones go
frames.py   whose code is asking
"""
