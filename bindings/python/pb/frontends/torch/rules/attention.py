"""ATen's scaled dot-product attention, and the kernels that PyTorch picks for it."""

from typing import Any

import torch

from pb import ops
from pb._library import unsupported
from pb.frontends.formulas import widened
from pb.value import Value

from .call import ATEN, Call


@ATEN("scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu")
@ATEN("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def _attention(
    call: Call,
    q: Value,
    k: Value,
    v: Value,
    /,
    dropout_p: float,
    is_causal: bool,
    scale: Any,
    attn_mask: Any = None,
    attn_bias: Any = None,
) -> list[Any]:
    """The result, and the logarithm of each softmax's divisor, which only a backward pass reads."""
    if dropout_p > 0:
        raise unsupported("attention's dropout is on: call model.eval(), or pb.jit without freeze")
    rank = max(q.rank, k.rank, v.rank, 4)
    q4, k4, v4 = (x.unsqueeze(*range(rank - x.rank)) for x in (q, k, v))
    batch = [
        next((size for size in sizes if size != 1), 1)
        for sizes in zip(*(x.shape[:-3] for x in (q4, k4, v4)), strict=True)
    ]
    if q4.shape[-3] == 1:
        q4 = q4.broadcast_to([k4.shape[-3], 1, 1])

    def with_four_axes(x: Value) -> Value:
        x = x.broadcast_to([*batch, 1, 1, 1])
        return x if rank == 4 else x.reshape([-1, *x.shape[-3:]])

    mask = attn_bias if attn_mask is None else attn_mask
    if mask is not None:
        mask = mask if mask.type == "bool" else mask.astype(q.type)
        mask = mask.broadcast_to([k.shape[-2]])  # or pb would hide the keys past its last column
        mask = mask.unsqueeze(*range(4 - mask.rank)) if rank == 4 else with_four_axes(mask)
    y, _, _, scores = ops.attention(
        *map(with_four_axes, (q4, k4, v4)),
        mask,
        results=4,
        is_causal=is_causal and k.shape[-2] != 1,
        scale=scale,
        qk_matmul_output_mode=2,
    )
    shape = [*batch, *y.shape[1:]][rank - max(q.rank, k.rank, v.rank) :]
    logarithms = ops.reduce_log_sum_exp(widened(scores), [-1], keepdims=0)
    return [y.reshape(shape), *_for_backward(call, logarithms.reshape(shape[:-1]))]


def _for_backward(call: Call, logarithms: Value) -> list[Any]:
    """A GPU's attentions also give their random state and the like, to their backward passes."""
    fakes = call.node.meta["val"]
    if isinstance(fakes, torch.Tensor) or len(fakes) == 2:
        return [logarithms]
    if fakes[1] is None or 0 in fakes[1].shape:  # it was not asked for
        logarithms = call.full(call.symbols.sizes(getattr(fakes[1], "shape", ())), 0)
    elif fakes[1].ndim > logarithms.rank:
        logarithms = logarithms[..., None]
    elif "efficient" in str(call.node.target):  # its rows are padded
        logarithms = ops.pad(logarithms, [0, -logarithms.shape[-1] % 32], None, [-1])
    unused = [
        call.full(call.symbols.sizes(x.shape), 0, "i64") if isinstance(x, torch.Tensor) else 0
        for x in fakes[2:]
    ]
    return [logarithms, *unused]


@ATEN("_scaled_dot_product_flash_attention.default")
def _flash_attention(
    call: Call, q: Value, k: Value, v: Value, /, dropout_p: float, is_causal: bool, scale: Any
) -> list[Any]:
    """This kernel's causal mask aligns the last query with the last key, and not the first ones."""
    mask, lead = None, k.shape[-2] - q.shape[-2]
    if is_causal and lead != 0:
        everything = call.full([q.shape[-2], k.shape[-2]], True, "bool")
        mask, is_causal = ops.trilu(everything, lead, upper=0), False
    return _attention(call, q, k, v, dropout_p, is_causal, scale, mask)
