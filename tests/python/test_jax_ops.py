"""Each of JAX's rows, against JAX itself."""

import jax
import jax.extend
import numpy as np
import pytest
from jax import lax, nn
from jax import numpy as jnp

import edges
import pb
from agreement import IS_FULL_RUN, assert_close, check_expressions

random = np.random.default_rng(0)
ARGUMENTS = {
    "x": jnp.asarray(random.normal(size=(4, 6))),
    "y": jnp.asarray(random.random((4, 6)) + 0.5),
    "i": jnp.asarray(random.integers(-9, 9, (4, 6))),
    "k": jnp.asarray([2, 0, 7]),
    "m": jnp.asarray(random.random((4, 6)) > 0.5),
    "image": jnp.asarray(random.normal(size=(2, 9, 8, 4))),
    "w": jnp.asarray(random.normal(size=(3, 3, 2, 6))),
}

FAMILIES = {
    "complex": """
        abs(jnp.fft.rfft(x)), jnp.fft.irfft(jnp.fft.rfft(x, 9) * jnp.fft.rfft(y, 9).conj(), 9)
        jnp.fft.ifft2(jnp.fft.fft(x, axis=0) / (y + 1j)).imag, jnp.angle(jnp.exp(1j * x) ** 2)
        jnp.fft.irfftn(jnp.fft.rfftn(image, axes=(1, 2), norm="ortho")[:, ::-1], axes=(1, 2))
        (lax.complex(x, y) @ lax.complex(y, x).T - np.arange(4) * 1j).sum(0).real, x + 0j == x
        jnp.where(m, x * 1j, 2).imag, jnp.fft.fftshift(jnp.fft.fft(y)).real, (x * 1j).astype(bool)
        jax.grad(lambda x: (abs(jnp.fft.rfft(x)) ** 2 * y[:, :4]).sum())(x)
    """,
    "pointwise": """
        x + 2 * y, x / y, i / 4, i // 4, i % -4, x % y, y**x, x**3, x**-2, i**2, lax.rsqrt(y), -i
        jnp.tan(x), jnp.cbrt(x), jnp.exp2(x), jnp.arctan2(x, y - 1), lax.erfc(x), lax.erf_inv(y - 1)
        jnp.round(x), lax.round(i / 2), jnp.clip(x, -1, y), jnp.sign(i), jnp.isfinite(x / i)
        x > y, m < m[::-1], m + m, m * m, i & 6, ~m, i << 2, i >> 1, lax.shift_right_logical(i, 1)
        jnp.where(m, x, 0), lax.select_n(abs(i) % 3, x, y, -x), x.astype(int), x.view(jnp.int32)
        nn.gelu(x), nn.gelu(x, False), nn.silu(x), nn.elu(x), nn.softplus(x), nn.relu(x), nn.one_hot(k, 3)
    """,
    "shapes": """
        x.T, x.reshape(3, -1), x[1], x[::-1, 1:5:2], x[None], jnp.tile(x, (2, 1)), jnp.roll(x, 2, 1)
        jnp.split(x, [1, 4], 1), jnp.stack([x, y], 1), jnp.unstack(x), jnp.concatenate([x, y]), jnp.tril(x)
        jnp.pad(x, 2, constant_values=3), jnp.pad(x, 1, "reflect"), lax.pad(x, 7.0, [(1, -1, 2), (0, 2, 0)])
        jnp.arange(5), jnp.eye(3), jnp.linspace(0, 1, 5), x + np.arange(6.0), x @ np.ones((6, 70))
        lax.dynamic_slice(x, (k[0], k[2]), (2, 3)), lax.dynamic_update_slice(x, y[:2, :2], (k[2], 1))
    """,
    "indexing": """
        x[k], x[:, k], x[k, k], image[:, k, :, k], jnp.take(x, k, 0), jnp.take_along_axis(x, i % 6, 1)
        x.at[k].get(mode="clip"), jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (2,)))(x[:3], k)
        x.at[k].set(y[:3]), x.at[k].add(1), x.at[:, k].max(0.0), x.at[k, k].multiply(2), x.at[1, 2:4].set(0)
        x.at[k].set(9.0, mode="clip"), jax.vmap(lambda row, at: row.at[at].set(5.0))(x[:3], k)
        jax.ops.segment_sum(x, abs(i[:, 0]) % 3, 3)
    """,
    "reductions": """
        x.sum(), m.sum(1), x.mean(0), y.prod(1), x.max(1), m.any(0), m.all(), x.var(1), nn.logsumexp(x, 0)
        x.argmax(1), x.argmin(), i.cumsum(1), y.cumprod(0), lax.cummax(x, 1, True), lax.cumlogsumexp(x, 1, True)
        nn.softmax(x), lax.top_k(x, 2), jnp.sort(x, 0), jnp.argsort(i), jnp.lexsort((x[0], i[0] % 2))
        x @ y.T, x @ y[0], jnp.einsum("bhwc,bhvc->bvhw", image, image), i @ i.T, jnp.outer(k, k)
        nn.dot_product_attention(image, image, image, is_causal=True)
    """,
    "windows": """
        conv(image, w, (2, 1), "SAME", feature_group_count=2)
        conv(image[..., :2], w, (1, 1), [(1, -1), (2, 2)], lhs_dilation=(2, 1), rhs_dilation=(1, 2))
        lax.reduce_window(image, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 1), "VALID", window_dilation=(1, 2))
        jax.grad(lambda a, b: conv(a, b, (2, 1), "SAME", feature_group_count=2).var(), (0, 1))(image, w)
        jax.grad(lambda a: lax.reduce_window(a, -jnp.inf, lax.max, (2, 3), (1, 2), "SAME").var())(x)
        jax.image.resize(image, (2, 5, 12, 4), "bilinear"), jax.image.resize(x, (8, 3), "nearest")
    """,
    "control": """
        lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x), lax.switch(k[0], [jnp.sin, jnp.cos, lambda a: a * y], x)
        lax.while_loop(lambda s: s[0] < 50, lambda s: (s[0] + y.sum(), s[1] * 2), (0.0, x))
        lax.fori_loop(0, k[2], lambda n, a: a + n, x), lax.fori_loop(0, 3, lambda n, a: a + x[n], y[0])
        lax.scan(lambda c, row: (c * row + y[0], c.sum()), x[0], y), lax.map(jnp.sum, x)
        lax.scan(lambda c, row: (c + row, c), x[0], y, reverse=True), jax.checkpoint(jnp.sin)(x)
        jax.grad(lambda a: lax.scan(lambda c, row: (jnp.tanh(c * row), c), a, y)[1].sum())(x[0])
    """,
}


def conv(*arguments, **options):
    layouts = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(*arguments, dimension_numbers=layouts, **options)


NAMES = {"jax": jax, "jnp": jnp, "lax": lax, "nn": nn, "np": np, "conv": conv}


@pytest.mark.parametrize("family", FAMILIES)
def test_jit(family):
    with jax.default_matmul_precision("highest"):
        check_expressions(FAMILIES[family], NAMES, ARGUMENTS, pb.jit, jax.tree.leaves)


def check(text, arguments):
    functions = edges.expressions(text, NAMES, arguments)
    edges.check_elements(functions, arguments.values(), pb.jit, jax.jit, jax.tree.leaves)


ON_ANY = "lax.top_k(b, len(b)); jnp.argsort(b); jnp.searchsorted(jnp.sort(b[0]), a, 'right')"
ON_INTEGERS = """
    lax.div(a, b); lax.rem(a, b); a // b; lax.shift_left(a, b); lax.shift_right_logical(a, b)
    lax.shift_right_arithmetic(a, b); b[0].at[a].get(mode="clip"); lax.dynamic_slice(b[0], (a[-1, 0],), (2,))
"""
ON_FLOATS = """
    a**0.5; a**b; 1 / lax.sign(a); lax.round(a); a % b; lax.cbrt(a); jnp.log2(a); a.astype("uint8")
    lax.reduce_precision(a, 4, 3); jnp.stack([a, b]).argmax(0); lax.cumlogsumexp(jnp.stack([a, b]))
"""


@pytest.mark.parametrize("type", edges.types("float32 int32", "float16 bfloat16 int8 uint32 bool"))
def test_values_at_the_edges(type):
    special = ON_FLOATS if "float" in type else ON_INTEGERS if "int" in type else "a < b"
    check(f"{ON_ANY}; {special}", dict(zip("ab", map(jnp.asarray, edges.pairs(type)), strict=True)))


RARER = """
    jax.vmap(lambda a: lax.while_loop(lambda s: s.sum() < 20, lambda s: s * 2, a))(y)
    x.at[k].set(1.0, mode="promise_in_bounds"); lax.select_n(i, x, y, -x); jnp.polyval(x[0], y)
    jax.grad(lambda a: lax.reduce_window(a, -jnp.inf, lax.max, (3, 3), (1, 1), "SAME").sum())(jnp.where(i > 6, x, -jnp.inf))
    lax.dot(jnp.array([257.0, -256]) + x[0, 0] * 0, jnp.ones(2), preferred_element_type="bfloat16")
    jax.grad(lambda a: (lax.erf(a) + jnp.tanh(a)).sum())(x); lax.reduce_precision(x * 1e-5, 5, 10) * 1e5
    lax.gather(x, i[:, :0], lax.GatherDimensionNumbers((1, 2), (), ()), (2, 3)); (lax.linalg.hessenberg(x[:, :4]), x)[1]
"""
IN_FULL_RUNS = """
    lax.scan(lambda c, r: (c + r, c), x[0], x[:0]); lax.map(jnp.sin, x, batch_size=3); lax.switch(k[2], [jnp.sin, jnp.cos], x)
    x.at[k].subtract(1.0); m.at[k].max(True); i.at[k].get(mode="fill"); x[k[:0]]; x.at[::2, 1::3].set(0.0)
    lax.gather(x, i[:, :2], lax.GatherDimensionNumbers((0, 2), (), (1, 0)), (2, 3), mode="fill")
    lax.pad(x, 1.0, [(-1, -1, 1), (-2, 3, 2)]); lax.pad(x[:0], 1.0, [(1, 1, 2), (0, 0, 0)]); lax.reshape(x, (6, 4), (1, 0))
    conv(image[..., :2], w, (1, 1), "SAME", batch_group_count=2); lax.conv_transpose(image[..., :2], w, (2, 2), "SAME")
    lax.reduce_window(x, jnp.inf, lax.min, (2, 3), (2, 1), [(1, 2), (-1, 0)], (2, 1), (1, 2)); m @ m.T
    lax.sort((m, i, x), 1, num_keys=2); jnp.unique(i, size=5); jnp.nonzero(m, size=30); jnp.ldexp(x, i); jnp.sinc(x)
    jax.custom_batching.sequential_vmap(jnp.sin)(x); jax.device_put(x, jax.devices()[0]); lax.optimization_barrier((x, y))
    lax.platform_dependent(x, tpu=jnp.sin, default=jnp.cos)
"""


def test_rarer_parameters():
    with jax.default_matmul_precision("highest"):
        check(RARER + IN_FULL_RUNS * IS_FULL_RUN, ARGUMENTS)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("lax.dot(x, y.T, precision='BF16_BF16_F32')", "precision=BF16_BF16_F32"),
        ("jnp.arctan(x * 1j).real", "atan, of complex numbers"),
        ("jnp.fft.fft(x)", "result is complex"),
        ("x.at[k].apply(jnp.sin)", "a function of its own"),
        ("(jax.debug.callback(print, x), x)", "debug_callback"),
    ],
)
def test_what_cannot_be_honoured_is_refused(expression, words):
    with pytest.raises(pb.Error, match=words):
        pb.jit(edges.expressions(expression, NAMES, ARGUMENTS)[expression])(*ARGUMENTS.values())


def test_a_parameter_of_a_later_release_is_refused():
    later = jax.extend.core.Primitive("neg")
    later.def_abstract_eval(lambda x, twice: x)
    with pytest.raises(pb.Error, match="neg with twice=True"):
        pb.jit(lambda x: later.bind(x, twice=True))(ARGUMENTS["x"])


def test_indexing_a_spectrum():
    def filtered(x):
        z, places = jnp.fft.fft(x), jnp.array([1, 3, 20])
        picked = z.at[places].get(mode="fill", fill_value=2)
        changed = z.at[places].set(1j).at[places].add(picked)
        return jnp.fft.irfft(jnp.fft.rfft(x).at[2:].set(0)), changed.imag, jnp.log(picked).imag

    x = jnp.arange(8.0) ** 2
    assert_close(pb.jit(filtered)(x), filtered(x))


def test_functions_of_complex_numbers():
    def each(x):
        z, names = lax.complex(x, 1 - x), "rsqrt expm1 log log1p sin cos tan sinh cosh tanh"
        return [
            part(getattr(lax, name)(z)) for name in names.split() for part in (jnp.real, jnp.imag)
        ]

    x = jnp.array([-0.7, 0.2, 1.4])
    assert_close(pb.jit(each)(x), each(x))
