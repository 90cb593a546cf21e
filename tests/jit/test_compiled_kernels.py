"""Native code against NumPy, on random programs and at several vector widths."""

import numpy as np
import pytest
from kernel_checks import TARGETS, assert_agrees, gaps, split_everything
from llvmlite import binding

import autograd_mini as ag
import nn
from autograd_mini.jit.compile import driver, native
from autograd_mini.jit.compile.buffers import LINE

LENGTHS = [0, 1, 1, 2, 3, 5, 8, 10, 16, 17, 33, 70]


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    monkeypatch.setattr(native, "host", lambda: TARGETS[request.param])
    return TARGETS[request.param]


def awkward(rng, shape, dtype):
    """An array that may be transposed, strided or reversed in memory."""
    kind = rng.integers(4) if shape else 0
    if kind == 1:
        return rng.normal(size=shape[::-1]).astype(dtype).T
    if kind == 2:
        return rng.normal(size=(*shape[:-1], 2 * shape[-1])).astype(dtype)[..., ::-2]
    return np.asarray(rng.normal(size=shape), dtype)


def random_step(rng, pool):
    x = pool[rng.integers(len(pool))]
    axis = int(rng.integers(x.ndim)) if x.ndim else None
    alike = [y for y in pool if y.ndim <= x.ndim and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1]))]
    y = alike[rng.integers(len(alike))]
    keep = bool(rng.integers(2))
    choices = [
        lambda: x + y,
        lambda: x * y - 0.5,
        lambda: x / (1 + y * y),
        lambda: np.tanh(x),
        lambda: np.exp(-np.abs(x)),
        lambda: np.log1p(x**2),
        lambda: np.sin(x),
        lambda: np.maximum(x, y),
        lambda: np.where((x > 0.123) | (y < -0.789), x, 2 * y),
        lambda: x.astype(np.float64),
        lambda: x.sum(axis=axis, keepdims=keep) / 8,
        lambda: x.T,
        lambda: x.reshape(-1),
        lambda: np.stack([x, -x], axis=-1) if x.ndim < 3 else x,
    ]
    if x.size:
        choices += [lambda: x.max(axis=axis, keepdims=keep), lambda: x.mean(), lambda: np.tanh(x).prod(axis=axis)]
    if x.ndim:
        before = (slice(None),) * axis
        rows = rng.integers(-x.shape[axis], x.shape[axis], 3) if x.shape[axis] else np.zeros(0, int)
        columns = int(rng.choice(LENGTHS))
        matrix = rng.normal(size=(columns, x.shape[-1])).astype(x.dtype) / 8
        choices += [
            lambda: x[(*before, slice(None, None, -2))],
            lambda: x[(*before, rows)],
            lambda: np.concatenate([x, x[(*before, slice(1))]], axis),
            lambda: np.cumsum(x, axis) / 8,
            *[lambda: x @ matrix.T, lambda: x @ np.ascontiguousarray(matrix.T)] * 2,
        ]
    if x.ndim > 1 and x.shape[-1] < 80:
        choices += [lambda: np.swapaxes(x, -1, -2) @ x / 8, lambda: x @ np.swapaxes(x, -1, -2) / 8]
    return choices[rng.integers(len(choices))]()


def random_program(seed):
    def program(*inputs):
        rng, pool = np.random.default_rng(seed), list(inputs)
        for _ in range(12):
            if (new := random_step(rng, pool)).size < 20_000:
                pool.append(new)
        return pool[-5:]

    return program


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_numpy_and_stay_inside_their_buffers(seed, target):
    rng = np.random.default_rng(seed)
    dtype = (np.float32, np.float64)[seed % 2]
    shape = tuple(rng.choice(LENGTHS, rng.choice([1, 2, 2, 2, 3])).tolist())
    shapes = [shape, shape, shape[-1:], (*shape[:-1], 1), ()]
    plain = random_program(seed)
    compiled = ag.jit(plain)
    compiled(*(awkward(rng, s, dtype) for s in shapes))

    executable = compiled.versions[0].executable
    unused = gaps(executable)
    assert unused.sum() >= LINE
    executable.arena[unused] = 0xA5
    inputs = [awkward(rng, s, dtype) for s in shapes]
    tolerance = 2e-4 if dtype is np.float32 else 1e-10
    results = compiled.versions[0].call(inputs, {})  # With no falling back on the plain function.
    for got, expected in zip(results, plain(*inputs), strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    assert (executable.arena[unused] == 0xA5).all()
    assert compiled.traces == 1


@pytest.mark.parametrize("seed", range(100, 115))
def test_random_programs_agree_with_numpy_when_every_kernel_is_split(seed, target, monkeypatch):
    split_everything(monkeypatch)
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice(LENGTHS[3:], rng.choice([2, 2, 3])).tolist())
    shapes = [shape, shape, shape[-1:], (*shape[:-1], 1), ()]
    assert_agrees(random_program(seed), [awkward(rng, s, (np.float32, np.float64)[seed % 2]) for s in shapes])


@pytest.mark.parametrize(("sizes", "batch"), [([3, 7, 2], 5), ([33, 17, 19, 10], 37), ([64, 130, 3], 1)])
def test_training_at_every_vector_width_stays_inside_the_parameters(sizes, batch, target):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(batch, sizes[0])), rng.integers(sizes[-1], size=batch)
    models = [nn.MLP(sizes, "relu", dtype=np.float32, seed=1) for _ in range(2)]

    def step(model, optimizer):
        optimizer.zero_grad()
        nn.softmax_cross_entropy(model(x), labels).backward()
        optimizer.step()

    for model, f in zip(models, (step, ag.jit(step))):
        optimizer = nn.SGD(model.parameters(), 0.1, momentum=0.5)
        f(model, optimizer)
        margins = [
            p.data.base[p.data.ctypes.data - p.data.base.ctypes.data + p.data.nbytes :] for p in optimizer.params
        ]
        for margin in margins:
            margin[:] = 0xA5
        f(model, optimizer)
        assert all((margin == 0xA5).all() for margin in margins)
    for eager, compiled in zip(*(model.parameters() for model in models)):
        np.testing.assert_allclose(compiled.data, eager.data, atol=1e-5)
        np.testing.assert_allclose(compiled.grad, eager.grad, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [1, 2, 7])
def test_products_of_every_number_of_vectors(rows, dtype, target):
    rng, lanes = np.random.default_rng(0), target.lanes(np.dtype(dtype)) if target else 4
    x = rng.normal(size=(rows, 3)).astype(dtype)
    matrices = [rng.normal(size=(3, count * lanes - count % 2)).astype(dtype) for count in range(1, 18)]
    for got, matrix in zip(ag.jit(lambda x, matrices: [x @ b for b in matrices])(x, matrices), matrices):
        np.testing.assert_allclose(got, x @ matrix, atol=1e-5)


def test_the_ir_compiles_for_aarch64(monkeypatch):
    monkeypatch.setattr(native, "host", lambda: TARGETS["neon"])
    model = nn.Sequential(nn.MLP([9, 21, 10], "tanh", dtype=np.float32, seed=0), nn.Dropout(0.2))
    optimizer = nn.Adam(model.parameters())

    @ag.jit
    def step(x, labels, rows):
        nn.softmax_cross_entropy(model(x[rows]), labels[rows]).backward()
        optimizer.step()

    step(np.ones((20, 9)), np.arange(20) % 10, np.arange(13))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    assert "fmla" in machine.emit_assembly(binding.parse_assembly(step.describe("llvm")))
    assert machine.emit_object(binding.parse_assembly(driver.text("aarch64")))


def whole_range(dtype):
    """Every binade, subnormals included; a dense sweep where the functions bend; and the special values."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    bits = rng.integers(0, 256, 200_000 * info.bits // 8, dtype=np.uint8).view(dtype)
    limit = float(np.log(info.max)) * 1.2
    sweeps = [rng.uniform(low, high, 100_000) for low, high in ((-limit, limit), (-20, 20), (-1, 1), (0.5, 2))]
    special = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.tiny, info.smallest_subnormal, info.max, -info.max]
    return np.concatenate([bits[~np.isnan(bits)], *sweeps, special]).astype(dtype)


def exact_sigmoid(x):
    e = np.exp(-np.abs(x))
    return np.where(x < 0, e, 1) / (1 + e)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "expm1", "log1p"])
def test_elementary_functions_are_within_4_ulp(name, dtype):
    x = whole_range(dtype)
    function = ag.jit(lambda x: ag.sigmoid(x) if name == "sigmoid" else getattr(np, name)(x))
    got = function(x)
    assert "0 through NumPy" in function.describe()
    with np.errstate(all="ignore"):
        exact = (exact_sigmoid if name == "sigmoid" else getattr(np, name))(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        ulps = np.abs(got - exact)[finite] / np.spacing(np.minimum(np.abs(rounded[finite]), np.finfo(dtype).max / 2))
    assert ulps.max() <= 4
    assert (np.signbit(got) == np.signbit(rounded))[x == 0].all()


def test_maximum_and_its_kin_keep_nan():
    x = np.array([[1.0, np.nan, 3.0], [-1.0, 2.0, 0.0]])

    def f(x):
        return np.maximum(x, 0), np.minimum(x[::-1], x), x.max(axis=0), x.min(axis=1), np.sign(x), np.maximum(x, np.nan)

    for got, expected in zip(ag.jit(f)(x), f(x)):
        np.testing.assert_array_equal(got, expected)


def test_a_long_float32_sum_stays_accurate():
    x = np.full((2_000_000, 2), 0.1, np.float32)
    total, columns = ag.jit(lambda x: (x.sum(), x.sum(axis=0)))(x)
    np.testing.assert_allclose([total / 2, *columns], 200_000, rtol=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        lambda i, j: (i,),
        lambda i, j: (i, j),
        lambda i, j: (slice(None), j, i),
        lambda i, j: (i, slice(1, None), j),
        lambda i, j: (..., i[:, None], j),
        lambda i, j: (1, None, slice(None), j),
        lambda i, j: (i[0], ..., j[1]),
        lambda i, j: (np.array([True, False, True]), j[:2]),
    ],
)
def test_traced_indices_read_and_add_up_like_numpy(index, target):
    x = np.arange(60.0).reshape(3, 4, 5)

    def f(x, i, j):
        return ag.value_and_grad(lambda x: (x[index(i, j)] ** 2).sum())(x), x[index(i, j)]

    compiled = ag.jit(f)
    for i, j in ([0, 1, 2], [0, 1, 2]), ([-1, 2, 0], [-3, 1, 1]):
        (value, gradient), read = compiled(x, np.array(i), np.array(j))
        np.testing.assert_array_equal(read, x[index(np.array(i), np.array(j))])
        expected = f(x, np.array(i), np.array(j))[0]
        assert value == expected[0]
        np.testing.assert_array_equal(gradient, expected[1])
    with pytest.raises(IndexError):
        compiled(x, np.array([9, 9, 9]), np.array([9, 9, 9]))
    assert compiled.traces == 1


def test_a_long_scalar_program_is_interpreted_and_agrees():
    rng = np.random.default_rng(0)
    weights = [[ag.Tensor(w) for w in row] for row in rng.normal(size=(6, 5))]

    def loss(x):
        total = ag.Tensor(0.0, requires_grad=False)
        for sample in x:
            units = [sum((w * v for w, v in zip(row[1:], sample)), row[0]).relu() for row in weights]
            total = total + ag.tanh(ag.stack(units).mean() - units[0] / 3) ** 2
        for row in weights:
            for w in row:
                w.grad = None
        total.backward()
        return total

    compiled = ag.jit(loss)
    compiled(rng.normal(size=(20, 4)))
    x = rng.normal(size=(20, 4))
    got = [compiled(x).item()] + [w.grad for row in weights for w in row]
    assert "scalars: multiply_add" in compiled.describe("steps")
    np.testing.assert_allclose(got, [loss(x).item()] + [w.grad for row in weights for w in row], atol=1e-12)
