"""Training and recognition on a local dask.distributed cluster."""

import os
import signal

import pytest
from distributed import LocalCluster, SchedulerPlugin

from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.execution.executor import Executor, open_resumable_job
from hmmhtr.search.decoder import Decoder
from hmmhtr.training.pipeline import retune_system
from hmmhtr.training.trainer import Trainer

pytestmark = [
    pytest.mark.usefixtures("empty_cache"),
    pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals"),
]


class WorkerKiller(SchedulerPlugin):
    """Once enabled, kills the next worker of `cluster` that is assigned a task with dependencies."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.is_enabled = False
        self.killed_pid = None

    def transition(self, key, start, finish, *arguments, **options):
        if not self.is_enabled or self.killed_pid or finish != "processing":
            return
        task = self.cluster.scheduler.tasks[key]
        if task.dependencies:  # a task without any only distributes the pickled function
            pid_by_address = {nanny.worker_address: nanny.pid for nanny in self.cluster.workers.values()}
            pid = pid_by_address[task.processing_on.address]
            os.kill(pid, signal.SIGKILL)
            self.killed_pid = pid


def test_cluster_results_match_local_results_despite_a_killed_worker(
    train_model, reference_model_bytes, recognizer, validation, install_spy
):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        worker_killer = WorkerKiller(cluster)
        cluster.scheduler.add_plugin(worker_killer)

        def enable_worker_killer(call_number):
            worker_killer.is_enabled = call_number >= 12

        install_spy(Trainer, "run_e_step", enable_worker_killer)
        assert train_model(scheduler=cluster.scheduler_address) == reference_model_bytes
        assert worker_killer.killed_pid
        assert cluster.scheduler.n_tasks > 500
        cluster_readings = recognizer.recognize_all(validation, scheduler=cluster.scheduler_address)

        local_search_spy = install_spy(Decoder, "run_search", lambda _: None)
        with open_resumable_job(1, cluster.scheduler_address) as executor:
            cluster_system, _ = retune_system(recognizer, validation, LmSources(), executor)
        assert local_search_spy.call_count == 0
    local_system, _ = retune_system(recognizer, validation, LmSources(), Executor())
    assert cluster_system.record.tuning_trials == local_system.record.tuning_trials
    assert cluster_readings == recognizer.recognize_all(validation)
