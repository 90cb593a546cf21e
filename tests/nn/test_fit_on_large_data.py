"""`fit` on memory maps and chunked arrays. A piece is made small here: benchmarks/large_data.py uses the real size."""

import os
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import nn
from nn.training import trainers
from nn.training.large import orders, rows

PIECE = 2**15
N = 3001  # About six pieces, and a short last batch.
X = np.random.default_rng(0).normal(size=(N, 4))
LABELS = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)

pytestmark = pytest.mark.filterwarnings("error", "ignore::RuntimeWarning")  # A divergence overflows.


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(rows, "PIECE_BYTES", PIECE)


class Sliced:
    """The least that an array can offer: slices within its bounds. It counts the rows of each read."""

    def __init__(self, array, chunks=None):
        self.array, self.shape, self.dtype, self.chunks, self.reads = array, array.shape, array.dtype, chunks, []

    def __getitem__(self, index):
        cuts = index if isinstance(index, tuple) else (index,)
        assert all(cut.step is None and 0 <= cut.start < cut.stop <= n for cut, n in zip(cuts, self.shape))
        self.reads.append(cuts[0].stop - cuts[0].start)
        return self.array[index].copy()


@pytest.fixture
def store(tmp_path):
    files = []

    def stored(kind, array, chunk=100):
        path, chunks = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", (chunk, *array.shape[1:])
        if kind == "map":
            np.save(path, array)
            return np.load(path, mmap_mode="r")
        if kind == "dask":
            return pytest.importorskip("dask.array").from_array(array, chunks=chunks)
        if kind == "zarr":
            return pytest.importorskip("zarr").create_array({}, data=array, chunks=chunks)
        if kind == "hdf5":
            files.append(pytest.importorskip("h5py").File(path, "w"))
            return files[-1].create_dataset("data", data=array, chunks=chunks, compression="gzip")
        return {"memory": np.asarray, "list": np.ndarray.tolist, "sliced": Sliced}[kind](array)

    yield stored
    for file in files:
        file.close()


def weights(model):
    return np.concatenate([p.data.ravel() for p in model.parameters()])


def trained(x, d, model=None, **options):
    model = model or nn.MLP([4, 8, 3], seed=0)
    history = nn.fit(model, x, d, **{"loss": nn.softmax_cross_entropy, "epochs": 2, "seed": 1} | options)
    return weights(model), history


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours[0], theirs[0])
    np.testing.assert_allclose(ours[1].loss + ours[1].val_loss, theirs[1].loss + theirs[1].val_loss, rtol=1e-12)


def no_room(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))


CHUNKED = ["sliced", "dask", "zarr", "hdf5"]


@pytest.mark.parametrize("targets", ["map", "memory", "list", *CHUNKED])
@pytest.mark.parametrize("inputs", ["map", "memory"])
def test_numpy_inputs_give_the_numbers_of_memory(store, inputs, targets):
    x, d = store(inputs, X), store(targets, LABELS)
    assert_same(trained(x, d, validation=(x, d)), trained(X, LABELS, validation=(X, LABELS)))


@pytest.mark.parametrize("dtype", ["u1", ">f4", ">i2", "f2", "?"])
@pytest.mark.parametrize("view", [np.asarray, lambda x: x[::-2, 1:5]], ids=["whole", "strided"])
@pytest.mark.parametrize("order", "CF")
def test_any_dtype_and_layout(store, dtype, view, order):
    x = np.abs(np.tile(X, (2, 1 if view is np.asarray else 2)) * 2).round().astype(dtype, order=order)
    d = np.resize(LABELS, len(view(x))).astype(">i4")
    assert_same(trained(view(store("map", x)), store("map", d)), trained(view(x), d))


def test_row_numbers_in_a_file_give_the_same_order(store, monkeypatch):
    x, d = np.tile(X, (4, 1)), np.tile(LABELS, 4)
    assert_same(trained(store("map", x), d), trained(x, d))
    no_room(monkeypatch)
    with pytest.raises(OSError, match=r"row numbers.*TMPDIR"):
        trained(store("map", x), d)


@pytest.mark.parametrize("kind", CHUNKED)
@pytest.mark.parametrize(
    ("count", "options"), [(N, {"shuffle": False}), (500, {}), (N, {"batch_size": None}), (N, {"batch_size": 5000})]
)
def test_chunked_inputs_give_them_too_if_in_order_or_held_whole(store, kind, count, options):
    x, d = X[:count], LABELS[:count]
    lazy = store(kind, x), store(kind, d, 77)
    assert_same(trained(*lazy, validation=lazy, **options), trained(x, d, validation=(x, d), **options))


def test_only_the_validation_set_is_large(store):
    x, d = X[:100], LABELS[:100]
    assert_same(trained(x, d, validation=(store("dask", X), LABELS)), trained(x, d, validation=(X, LABELS)))


def test_a_summed_loss_counts_all_rows(store):
    def summed(y, d):
        return nn.softmax_cross_entropy(y, d, reduction="sum")

    assert_same(trained(store("map", X), LABELS, loss=summed), trained(X, LABELS, loss=summed))


def test_the_mixed_order_depends_on_the_seed_and_not_on_the_storage(store):
    first = trained(Sliced(X), LABELS)
    for x in (store("dask", X, 700), store("zarr", X, 500), store("dask", X).rechunk((N, 1))):
        assert_same(trained(x, LABELS.tolist()), first)
    assert not np.array_equal(trained(Sliced(X), LABELS, seed=2)[0], first[0])


@pytest.mark.parametrize(("count", "batch_size"), [(N, 32), (900, 1), (4096, 64), (N, 2000), (1001, 1000), (9999, 7)])
def test_a_mixed_epoch_has_each_row_once_and_one_short_batch_at_most(count, batch_size):
    numbers = np.arange(count)
    pieces = orders.Pieces(rows.Rows(Sliced(numbers), "inputs"), rows.Rows(-numbers, "targets"), batch_size)
    x, d = pieces.buffers
    seen = [(x[order], d[order]) for order in pieces.epoch(np.random.default_rng(0))]
    assert all(len(part) % batch_size == 0 for part, _ in seen[:-1])
    inputs, targets = np.concatenate(seen, axis=1)
    assert (np.sort(inputs) == numbers).all() and (inputs == -targets).all()


def test_data_sorted_by_label_trains_as_well_as_in_memory():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(20), 1000)
    x = rng.normal(size=(20, 4))[labels] * 2 + rng.normal(size=(len(labels), 4))

    def final_loss(data):
        model = nn.MLP([4, 20], seed=0)
        trained(data, labels, model, optimizer=nn.Adam(model.parameters(), lr=0.01))
        return nn.softmax_cross_entropy(model(x), labels).item()

    assert final_loss(Sliced(x)) < 1.02 * final_loss(x)


def test_reads_are_bounded_and_each_epoch_reads_each_row_once():
    x = Sliced(X)
    trained(x, LABELS, epochs=3)
    assert max(x.reads) * X[0].nbytes <= PIECE
    assert sum(x.reads) == 4 * N + 1  # The check reads them too, and the model is tried on one.


def test_long_chunks_are_read_once_for_all_epochs_if_there_is_room(monkeypatch):
    x = Sliced(X, chunks=(200, 4))
    copied = trained(x, LABELS)
    assert sum(x.reads) == N and all(count % 200 == 0 for count in x.reads[:-1])
    no_room(monkeypatch)
    with pytest.warns(UserWarning, match=r"TMPDIR.*slow") as caught:
        assert_same(trained(x, LABELS), copied)
    assert caught[0].filename == __file__
    trained(x, LABELS, shuffle=False)


def test_a_huge_chunk_is_read_a_bounded_number_of_times():
    x = Sliced(np.tile(X, (8, 1)), chunks=(8 * N, 4))
    with pytest.warns(UserWarning, match="make the array with chunks of about"):
        trained(x, np.tile(LABELS, 8), epochs=0)
    assert len(x.reads) == 16


def test_uneven_and_empty_chunks(store):
    x = store("dask", X).rechunk(((0, 1, 2000, 0, 1000, 0), (1, 3)))
    assert_same(trained(x, LABELS, shuffle=False), trained(X, LABELS, shuffle=False))


@pytest.mark.parametrize("kind", ["map", "sliced"])
def test_one_trace_serves_all_pieces(store, kind):
    calls = []

    def count(x):
        def loss(y, d):
            return nn.softmax_cross_entropy(y, d)

        with pytest.MonkeyPatch.context() as patch:
            original = trainers.HostTrainer.steps
            patch.setattr(trainers.HostTrainer, "steps", lambda self, rows: calls.append(self) or original(self, rows))
            trained(x, LABELS, loss=loss)
        return calls[-1].loop.step.traces

    assert count(store(kind, X)) == count(X)


@pytest.mark.parametrize("kind", ["map", *CHUNKED])
@pytest.mark.parametrize("purpose", ["training", "validation"])
def test_a_bad_row_is_named_before_anything_changes(store, kind, purpose):
    x, d, model = X.copy(), LABELS.copy(), nn.MLP([4, 8, 3], seed=0)
    x[2900, 2], d[2901], before = np.nan, 3, weights(model)
    for pair, message in [((x, LABELS), f"{purpose} inputs have NaN in row 2900, column 2"), ((X, d), "3 in row 2901")]:
        pair = [store(kind, array) for array in pair]
        with pytest.raises(ValueError, match=message):
            trained(*pair, model) if purpose == "training" else trained(X, LABELS, model, validation=pair)
    assert (weights(model) == before).all()


@pytest.mark.parametrize("kind", ["memory", "map"])
def test_a_bad_target_far_down_has_its_true_row(store, kind):
    x, d = np.zeros((200_000, 2, 4), np.uint8), np.zeros((200_000, 2), np.uint8)
    d[150_001, 1] = 9
    with pytest.raises(ValueError, match=r"^Label 9 in row 150001 is"):
        trained(store(kind, x), store(kind, d), nn.Linear(4, 3))
    d = np.eye(3)[d[:, 0]]
    d[199_999] = 0.5
    with pytest.raises(ValueError, match=r"^Row 199999 of the target sums to 1.5"):
        trained(store(kind, x[:, 0]), store(kind, d))


def test_what_cannot_be_read_by_rows_is_refused(store):
    x = store("dask", X)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        trained(x[x[:, 0] > 0], LABELS)
    with pytest.raises(ValueError, match=r"came as float64.*promises int64"):
        trained(x.map_blocks(np.sin, dtype=np.int64), LABELS)
    with pytest.raises(TypeError, match="Class labels are numbers"):
        trained(x, store("dask", LABELS.astype(str)))
    with pytest.raises(ValueError, match="one row a sample"):
        trained(x, LABELS[1:])
    with pytest.raises(ValueError, match="masked"):
        trained(np.ma.masked_greater(store("map", X), 3, copy=False), LABELS)


def test_a_dask_frame_is_refused_with_a_fix_that_works():
    dd, pd = pytest.importorskip("dask.dataframe", exc_type=ImportError), pytest.importorskip("pandas")
    frame, series = (dd.from_pandas(data, npartitions=3) for data in (pd.DataFrame(X), pd.Series(LABELS)))
    for pair in ((frame, LABELS), (X, series)):
        with pytest.raises(ValueError, match=r"to_dask_array\(lengths=True\)"):
            trained(*pair)
    assert_same(trained(frame.to_dask_array(lengths=True), LABELS), trained(Sliced(X), LABELS))


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="The size of the memory is not known here.")
def test_one_batch_that_is_larger_than_memory_is_refused():
    x = Sliced(np.broadcast_to(0.0, (10**14, 4)))
    with pytest.raises(ValueError, match="Pass a smaller one"):
        trained(x, x, batch_size=None)
    assert not x.reads


def test_a_loss_of_the_users_gets_the_whole_validation_set_with_a_warning(store):
    def worst(y, d):
        return nn.softmax_cross_entropy(y, d, reduction="none").max()

    with pytest.warns(UserWarning, match="whole validation set"):
        ours = trained(X, LABELS, loss=worst, validation=(store("map", X), LABELS))
    assert_same(ours, trained(X, LABELS, loss=worst, validation=(X, LABELS)))


def test_ctrl_c_during_a_read_keeps_the_steps_that_were_made():
    class Interrupted(Sliced):
        def __getitem__(self, index):
            if sum(self.reads) > 1.5 * N:
                raise KeyboardInterrupt
            return super().__getitem__(index)

    model = nn.MLP([4, 8, 3], seed=0)
    before = weights(model)
    with pytest.raises(KeyboardInterrupt):
        trained(Interrupted(X), LABELS, model)
    assert np.isfinite(weights(model)).all() and (weights(model) != before).all()


@pytest.mark.parametrize("kind", ["map", "sliced"])
def test_divergence_leaves_finite_weights(store, kind):
    model = nn.MLP([4, 4], seed=0)
    with pytest.raises(FloatingPointError, match="diverged"):
        trained(store(kind, X), X, model, loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), lr=1e4))
    assert np.isfinite(weights(model)).all()


@pytest.mark.parametrize("kind", ["map", "sliced"])
@pytest.mark.parametrize("shape", [(1_000_000, 1), (4000, 2000)], ids=["narrow", "wide"])
def test_the_heap_stays_far_below_the_data(store, monkeypatch, kind, shape):
    monkeypatch.setattr(rows, "PIECE_BYTES", 2**20)
    monkeypatch.setattr("nn.training.places.TRIED_AT_ONCE", 2**13)
    x, d = store(kind, np.ones(shape, np.float32)), store(kind, np.ones(shape[0], np.uint8))
    options = {"epochs": 1, "batch_size": 256 if shape[1] == 1 else 8, "validation": (x, d)}
    trained(x, d, nn.MLP([shape[1], 2], seed=0), **options)  # Compiling takes memory of its own.
    tracemalloc.start()
    try:
        trained(x, d, nn.MLP([shape[1], 2], seed=0), **options)
        assert tracemalloc.get_traced_memory()[1] < 3 * 2**20
    finally:
        tracemalloc.stop()
