"""A backend for joblib that runs on Dask, and outlives a worker.

joblib's own scatters every array above 1 kB, such as a fold's row numbers, to one worker. Dask cannot make scattered
data again, so the search fails when that worker is lost. Here an array is the result of a task, which Dask can redo.
"""

from collections.abc import Callable
from typing import Any

from joblib import ParallelBackendBase, parallel_config
lazy from dask.sizeof import sizeof
lazy from distributed import Client, Future

type Call = tuple[Callable[..., Any], list[Any], dict[str, Any]]

SENT_ONCE_FROM = 2**16  # bytes


class DaskBackend(ParallelBackendBase):
    """Runs joblib's jobs on a Dask client's workers: `with joblib.parallel_config(backend=DaskBackend(client)):`."""

    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"DaskBackend takes a client, not a {type(client).__name__}. Pass Client(cluster).")
        super().__init__(nesting_level=0)
        self.client = client
        self.running: set[Future[Any]] = set()
        self.sent: dict[int, tuple[object, Future[Any]]] = {}  # Holding the object keeps its id its own.

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        # With 1, joblib would run the jobs here. With no worker yet, they wait for one.
        return max(2, sum(self.client.nthreads().values())) if n_jobs is None or n_jobs < 0 else n_jobs

    def submit(self, func: Any, callback: Callable[[Any], object] | None = None) -> Future[Any]:
        shared: list[Future[Any]] = []
        calls = [_replaced(call, lambda x: self._argument(x, shared)) for call in func.items]
        future: Future[Any] = self.client.submit(_Job(calls), *shared, pure=False)
        self.running.add(future)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    def _argument(self, value: object, shared: list[Future[Any]]) -> object:
        """Large data goes to the cluster once, and not with each job."""
        if not hasattr(value, "shape") or sizeof(value) < SENT_ONCE_FROM:
            return value
        if id(value) not in self.sent:
            self.sent[id(value)] = value, self.client.submit(_Data(value), pure=False)
        shared.append(self.sent[id(value)][1])
        return _Shared(len(shared) - 1)

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        self.running.discard(future)
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self.client.cancel(list(self.running))

    def stop_call(self) -> None:
        self.running.clear()
        self.sent.clear()


class _Shared(int):
    """Stands for a job's shared argument of this number."""


class _Data:
    """Dask would walk into a plain argument, and copy or convert what it finds."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self) -> object:
        return self.value


class _Job:
    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls

    def __call__(self, *shared: object) -> list[Any]:
        calls = [_replaced(call, lambda x: shared[x] if isinstance(x, _Shared) else x) for call in self.calls]
        with parallel_config(backend="sequential"):  # The cluster's cores are taken by the other jobs.
            return [function(*args, **kwargs) for function, args, kwargs in calls]


def _replaced(call: Call, replace: Callable[[Any], object]) -> Call:
    function, args, kwargs = call
    return function, [replace(x) for x in args], {name: replace(x) for name, x in kwargs.items()}
