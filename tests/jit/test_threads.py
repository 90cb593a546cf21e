"""The worker threads change no number, sleep when idle, and survive whatever the process does."""

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_mini as ag
import nn
from autograd_mini.jit import cores
from autograd_mini.jit.compile import driver
from autograd_mini.jit.run import pace, workers

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 300, 300)).astype(np.float32)


@pytest.fixture
def threads(monkeypatch):
    def use(count):
        workers.dismiss()
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))

    use(2)
    yield use
    workers.dismiss()


def product():
    return ag.jit(lambda a, b: np.tanh(a @ b).sum(axis=0))


def worker_threads():
    return [thread for thread in threading.enumerate() if isinstance(thread, workers.Worker)]


class Reader(nn.Module):
    def __init__(self):
        self.embed, self.lstm, self.norm = nn.Embedding(20, 48, seed=0), nn.LSTM(48, 64, seed=0), nn.LayerNorm(64)
        self.attend, self.predict = nn.MultiheadAttention(64, 4, seed=0), nn.Linear(64, 20, seed=0)

    def forward(self, codes):
        h = self.norm(self.lstm(self.embed(codes))[0])
        return self.predict(ag.gelu(self.attend(h, h, h, is_causal=True)[0]))


def convolutional():
    first, second = nn.Conv2d(2, 6, 3, padding=1, seed=0), nn.Conv2d(6, 9, 3, seed=0)
    return nn.Sequential(first, ag.relu, nn.MaxPool2d(2), second, nn.Flatten(), nn.Linear(9 * 36, 20, seed=0))


MODELS = {
    "mlp": (lambda: nn.MLP([300, 200, 20], "relu", dtype=np.float32, seed=0), A[:256], (256,)),
    "cnn": (convolutional, RNG.normal(size=(128, 2, 16, 16)), (128,)),
    "sequence": (Reader, RNG.integers(20, size=(128, 8)), (128, 8)),
}


@pytest.mark.parametrize("name", MODELS)
def test_training_gives_the_same_bits_with_any_number_of_threads(name, threads, monkeypatch):
    monkeypatch.setattr(pace, "ALWAYS_SHARED", 0)
    monkeypatch.setattr(workers, "LOST", np.inf)  # Eight threads may well crowd this machine.
    make, x, shape = MODELS[name]
    labels, found = np.random.default_rng(0).integers(20, size=shape), []
    for count in (1, 2, 8):
        threads(count)
        history = nn.fit(model := make(), x, labels, loss=nn.softmax_cross_entropy, epochs=8, batch_size=64, seed=0)
        assert len(worker_threads()) == count - 1
        found.append([history.loss, *(weights.tobytes() for weights in model.state_dict().values())])
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("stint", [2**16, workers.STINT])
def test_workers_take_shares_and_then_sleep(stint, threads, monkeypatch):
    monkeypatch.setattr(workers, "STINT", stint)
    f, seat = product(), workers.team[driver.LINE_WORDS :][: driver.LEFT_AT]
    deadline, seat[:] = time.monotonic() + 30, 0
    while not seat.any() and time.monotonic() < deadline:
        f(A, B)
    assert seat.any()
    (worker,) = worker_threads()
    while not worker.is_asleep and time.monotonic() < deadline:
        time.sleep(0.01)
    assert worker.is_asleep and not workers.team[driver.AWAKE]


def test_a_small_program_starts_no_thread(threads):
    f = product()
    for _ in range(3):
        f(A[:8, :8], B[:8, :8])
    assert not worker_threads()


@pytest.mark.parametrize(("text", "count"), [("3", 3), (" 4,2", 4), ("1000", cores.MOST)])
def test_the_number_of_threads_follows_the_environment(text, count, threads):
    threads(text)
    assert cores.thread_count() == count


def test_calls_from_several_threads_get_their_own_results(threads):
    shared, expected = product(), [product()(A * k, B) for k in range(4)]

    def calls(k):
        own = product()
        return all(np.array_equal(f(A * k, B), expected[k]) for _ in range(20) for f in (own, shared))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(calls, range(4)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_parent_and_child_go_on_after_a_fork(threads):
    f = product()
    expected = [f(A, B) for _ in range(3)][-1]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The test runner has threads too.
        child = os.fork()
    if not child:
        os._exit(int(not (np.array_equal(f(A, B), expected) and len(worker_threads()) == 1)))
    assert not worker_threads()
    assert np.array_equal(f(A, B), expected)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit_and_the_next_one_has_its_workers():
    script = """
import numpy as np, nn
from autograd_mini.jit.run import workers
model, x = nn.MLP([300, 300, 5], seed=0), np.random.default_rng(0).normal(size=(6400, 300))
options = dict(d=np.arange(6400) % 5, loss=nn.softmax_cross_entropy, batch_size=128)
nn.fit(model, x, **options)
try:
    print("ready", flush=True)
    nn.fit(model, x, epochs=10**6, **options)
except KeyboardInterrupt:
    print(np.isfinite(nn.fit(model, x, **options).loss[0]), workers.team[0])
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stdout.readline() == "ready\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0].split() == ["True", "0"]
    assert process.returncode == 0


@pytest.mark.parametrize(("together", "alone"), [(1.0, 2.0), (2.0, 1.0)])
def test_a_short_program_settles_on_the_quicker_way(together, alone, monkeypatch):
    now, runs = [0.0], []
    monkeypatch.setattr(pace, "perf_counter", lambda: now[0])
    monkeypatch.setattr(workers, "wake", lambda: None)

    def taking(units):
        runs.append(units)
        now[0] += units * 1e-4

    timer = pace.Pace(cycles=100_000)
    for _ in range(20_000):
        timer.run(lambda: taking(together), lambda: taking(alone), 1)
    assert 1 < np.mean(runs) < 1.01
