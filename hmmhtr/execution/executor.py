"""Mapping a function over items, in order, on local threads or on a dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from numbers import Integral
from operator import length_hint
from typing import Any

from threadpoolctl import threadpool_limits

from hmmhtr.errors import InputError
from hmmhtr.execution.cache import evict_to_size, get_size_limit
from hmmhtr.execution.checkpoints import CheckpointStore
from hmmhtr.execution.dask_backend import DaskCluster, Submitter
from hmmhtr.execution.progress import track_progress

MAX_PENDING_PER_THREAD = 4  # for items that may be large
MAX_PENDING_LINES_PER_THREAD = 32  # one line may take as long as twenty others
CLUSTER_BATCH_SIZE = 32


@dataclass(frozen=True)
class Executor:
    """Results never depend on `jobs` or `cluster`."""

    jobs: int | None = None  # None for one thread on each usable core
    cluster: DaskCluster | None = None
    checkpoints: CheckpointStore = field(default_factory=CheckpointStore)
    shows_progress_bars: bool = True

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, Integral) and self.jobs >= 1):
            raise InputError(f"jobs must be at least 1, or None for one thread on each core, not {self.jobs!r}.")

    @property
    def thread_count(self) -> int:
        return self.jobs or os.process_cpu_count() or 1

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item], label: str = ""
    ) -> Iterator[Result]:
        """Yield the results of `task` on local threads, in the order of `items`, with a bounded number pending."""
        results = _map_in_order(
            self._open_thread_pool(task), items, lambda: MAX_PENDING_LINES_PER_THREAD * self.thread_count
        )
        return self.track_progress(results, length_hint(items) or None, label)

    def map_distributed[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item], label: str = ""
    ) -> Iterator[Result]:
        """Like `map`, but on the cluster if there is one. `task` is pickled, so it cannot be a closure."""
        submitter = self.cluster.open_submitter(task) if self.cluster else self._open_thread_pool(task)
        count_threads = self.cluster.count_threads if self.cluster else lambda: self.thread_count
        results = _map_in_order(submitter, items, lambda: MAX_PENDING_PER_THREAD * count_threads())
        return self.track_progress(results, length_hint(items) or None, label)

    def map_batched[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str = ""
    ) -> Iterator[Result]:
        """Like `map_distributed`, for short tasks: a cluster gets `items` in batches, which pickle shared data once."""
        if not self.cluster:
            return self.map(task, items, label)
        batches = batched(items, CLUSTER_BATCH_SIZE, strict=False)
        results = chain.from_iterable(self.map_distributed(partial(_run_batch, task), batches))
        return self.track_progress(results, len(items), label)

    def track_progress[Result](self, results: Iterator[Result], total: int | None, label: str) -> Iterator[Result]:
        return track_progress(results, total, label if self.shows_progress_bars else "")

    @contextmanager
    def _open_thread_pool(self, task: Callable[[Any], Any]) -> Iterator[Submitter]:
        pool = ThreadPoolExecutor(self.thread_count)
        try:
            with threadpool_limits(1):
                yield lambda item: pool.submit(task, item).result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, running tasks are abandoned


@contextmanager
def open_resumable_job(jobs: int | None, scheduler: str | None = None) -> Iterator[Executor]:
    """Yield an executor whose checkpoints stay in the cache until the block succeeds. Then old entries are evicted."""
    size_limit, checkpoints = get_size_limit(), CheckpointStore(is_enabled=True)
    with closing(DaskCluster(scheduler)) if scheduler else nullcontext() as cluster:
        yield Executor(jobs, cluster, checkpoints)
    checkpoints.delete_checkpoints()
    evict_to_size(size_limit)


def _run_batch[Item, Result](task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(map(task, items))


def _map_in_order(
    submitter: AbstractContextManager[Submitter], items: Iterable[Any], get_max_pending: Callable[[], int]
) -> Iterator[Any]:
    pending_results: deque[Callable[[], Any]] = deque()
    with submitter as submit_item:
        for item in items:
            pending_results.append(submit_item(item))
            if len(pending_results) > get_max_pending():
                yield pending_results.popleft()()
        while pending_results:
            yield pending_results.popleft()()
