"""Running tasks on the workers of a dask.distributed scheduler. Tasks are pickled, so the cluster must be trusted."""

import io
import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from threadpoolctl import threadpool_limits

from hmmhtr.errors import InputError, require_extra
from hmmhtr.execution.fingerprints import hash_source_code

CONNECTION_TIMEOUT = 10  # seconds

type Submitter = Callable[[Any], Callable[[], Any]]  # starts a task on an item, and returns a function that awaits it

logger = logging.getLogger(__name__)
_latest_task: dict[str, Callable[[Any], Any]] = {}  # on a worker: the unpickled task, by its id
_latest_task_lock = Lock()


class DaskCluster:
    def __init__(self, address: str) -> None:
        with require_extra("cluster"):
            from distributed import Client
        try:
            self._client = Client(address, timeout=CONNECTION_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: {error}. Pass the address that `dask scheduler` prints."
            ) from None
        if not self.count_threads():
            logger.info("%s has no worker yet. The job starts when one joins.", address)

    def count_threads(self) -> int:
        return sum(self._client.nthreads().values())

    def close(self) -> None:
        self._client.close(timeout=1)

    @contextmanager
    def open_submitter(self, task: Callable[[Any], Any]) -> Iterator[Submitter]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        task_id, futures = uuid.uuid4().hex, set()
        # A task, unlike scattered data, can be sent again when a worker is lost.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            task_future = self._client.submit(bytes, _pickle_value(task), key=f"task-{task_id}")

        def submit_item(item: Any) -> Callable[[], Any]:
            future = self._client.submit(
                _run_task, hash_source_code(), task_id, task_future, _pickle_value(item), pure=False
            )
            futures.add(future)

            def get_result() -> Any:
                futures.remove(future)
                return pickle.loads(future.result())

            return get_result

        try:
            yield submit_item
        except KilledWorker:
            raise InputError("one task killed several workers in a row. Give them more memory.") from None
        except CancelledError, ClosedClientError, CommClosedError:
            logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it would log each failure to reconnect
            raise InputError("the scheduler was lost. Restart it, and run the same command to resume.") from None
        finally:
            for future in (task_future, *futures):
                future.release()


def _run_task(source_digest: str, task_id: str, pickled_task: bytes, pickled_item: bytes) -> bytes:
    if source_digest != hash_source_code():
        raise InputError("a worker has another version of hmmhtr. Install the same one on every machine.")
    with _latest_task_lock:
        if task_id not in _latest_task:
            _latest_task.clear()
            _latest_task[task_id] = pickle.loads(pickled_task)
            threadpool_limits(1)
        task = _latest_task[task_id]
    return _pickle_value(task(pickle.loads(pickled_item)))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):  # omits the values of cached properties
            return object.__new__, (type(value),), {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Path):  # a worker's working directory differs
            return Path, (str(value.absolute()),)
        return NotImplemented


def _pickle_value(value: object) -> bytes:
    _Pickler(buffer := io.BytesIO(), protocol=5).dump(value)
    return buffer.getvalue()
