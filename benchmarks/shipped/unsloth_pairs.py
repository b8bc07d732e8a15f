"""Kernels of unslothai/unsloth. Those that reuse an input's memory by design get a copy."""

import logging
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType

import references
import torch
from packaging.version import Version
from pair import Pair
from references import twice

MARKER = "unsloth/kernels"
LOGGER = logging.getLogger("unsloth")
#: What the kernels' files import from other projects. No kernel below depends on these.
STAND_INS = {
    "transformers.models.llama.modeling_llama": {"LlamaRMSNorm": torch.nn.Module, "logger": LOGGER},
    "unsloth_zoo.log": {"logger": LOGGER},
    "unsloth_zoo.loss_utils": {"patch_loss_functions": None, "post_patch_loss_function": None},
    "unsloth_zoo.patching_utils": {"patch_layernorm": None},
    "unsloth_zoo.temporary_patches.common": {"torch_compile": lambda function: function},
    "unsloth_zoo.utils": {"Version": Version},
}


@cache
def prepare_imports():
    for name, contents in STAND_INS.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(contents)
    for name in "unsloth", "unsloth.kernels":  # their __init__ would import the whole trainer
        sys.modules[name] = module_from_spec(find_spec(name))


def kernels(name):
    prepare_imports()
    return import_module(f"unsloth.kernels.{name}")


def rms_norm(x, weight, eps):
    return kernels("rms_layernorm").Fast_RMS_Layernorm.apply(x, weight, eps)


def layer_norm(x, weight, bias, eps):
    return kernels("layernorm").Fast_Layernorm.apply(x, weight, bias, eps)


def swiglu(gate, x):
    return kernels("swiglu").swiglu_fg_kernel(gate, x)


def geglu(gate, x, approximate):
    if approximate == "tanh":
        return kernels("geglu").geglu_approx_forward_kernel(gate, x)
    return kernels("geglu").geglu_exact_forward_kernel(gate, x)


def cross_entropy(x, target):
    return kernels("cross_entropy_loss").fast_cross_entropy_loss(x.clone(), target)


def rope(q, k, cos, sin):
    turn = kernels("rope_embedding").fast_rope_embedding
    return turn(q.clone(), k.clone(), twice(cos), twice(sin))


#: unsloth refuses a longer row.
NORM = ", eps=1e-6|1e-5; n<=65536"
PAIRS = [
    # The norms are for frozen weights, and give them no gradient.
    Pair(rms_norm, references.rms_norm, "... n, n constant" + NORM),
    Pair(layer_norm, references.layer_norm, "... n, n constant, n constant" + NORM),
    Pair(swiglu, references.swiglu, "b n d, b n d", has_backward=False),
    Pair(geglu, references.geglu, "b n d, b n d, approximate='none'|'tanh'", has_backward=False),
    # Another kernel takes over above 2^16 classes.
    Pair(cross_entropy, references.token_cross_entropy, "b n v, b n index v or -100; v<=2^18"),
    Pair(
        rope,
        references.rope,
        "b h n (2 d), b g n (2 d), n d in -1..1 constant, n d in -1..1 constant; d<=65536",
    ),
]
