"""Calls of Liger Kernel's operators, with the arguments of the functions in `references.py`.

They use the autograd functions, because older versions of the modules need Hugging Face's
transformers. Each imports its own operator, because no version has them all.
"""

import inspect

import torch


def applied(function, *tensors, **options):
    """`function.apply` with keywords, whose positions differ between versions."""
    arguments = inspect.signature(function.forward).bind(None, *tensors, **options)
    arguments.apply_defaults()
    return function.apply(*arguments.args[1:])


def loss_of(result):
    """Newer versions return statistics after the loss."""
    return result[0] if isinstance(result, tuple) else result


def layer_norm(x, weight, bias, eps=1e-5):
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction

    return LigerLayerNormFunction.apply(x, weight, bias, eps)


def rms_norm(x, weight, eps=1e-6):
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    return applied(LigerRMSNormFunction, x, weight, eps, in_place=False)


def rope(q, k, cos, sin):
    from liger_kernel.ops.rope import LigerRopeFunction

    cos, sin = torch.cat([cos, cos], -1), torch.cat([sin, sin], -1)
    # It works in place by design, so it gets copies of the inputs, and `* 1` copies the gradients.
    q, k = LigerRopeFunction.apply(q.clone(), k.clone(), cos, sin)
    return q * 1, k * 1


def cross_entropy(x, target, reduction="mean", label_smoothing=0.0):
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction as Function

    options = {"reduction": reduction, "label_smoothing": label_smoothing}
    if "weight" in inspect.signature(Function.forward).parameters:
        options["weight"] = None
    # By design, it writes the gradient over the logits.
    return loss_of(applied(Function, x.clone(), target, **options))


def linear_cross_entropy(x, weight, bias, target, reduction="mean", label_smoothing=0.0):
    from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction

    options = {"bias": bias, "reduction": reduction, "label_smoothing": label_smoothing}
    result = applied(LigerFusedLinearCrossEntropyFunction, x, weight, target, **options)
    return loss_of(result).to(x.dtype)


def linear_jsd(x, weight, teacher_x, teacher_weight, labels, beta=0.5, temperature=1.0):
    from liger_kernel.ops.fused_linear_jsd import LigerFusedLinearJSDFunction

    tensors = x, weight, teacher_x, teacher_weight, labels
    return applied(LigerFusedLinearJSDFunction, *tensors, jsd_beta=beta, temperature=temperature)


def kl_div(x, target, reduction="batchmean", log_target=False):
    from liger_kernel.ops.kl_div import LigerKLDivLossFunction

    loss = applied(LigerKLDivLossFunction, x, target, reduction=reduction, log_target=log_target)
    return loss.to(x.dtype)


def moe(x, gate_up, down, experts, scores):
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    return LigerFusedMoEFunction.apply(x, gate_up, down, experts, scores)
