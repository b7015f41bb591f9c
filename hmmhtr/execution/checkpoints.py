"""Checkpoints: the results of a job's finished steps, which stay in the cache until the job succeeds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from hmmhtr.execution.cache import delete_entries, load_or_compute_entry, store_entry
from hmmhtr.execution.fingerprints import hash_values


@dataclass(frozen=True)
class CheckpointStore:
    is_enabled: bool = False
    _keys: list[str] = field(default_factory=list)

    def run_checkpointed[Result](self, inputs: Iterable[object], step: Callable[[], Result]) -> Result:
        """Return the result of `step`, from an interrupted job if possible. `inputs` are all its dependencies."""
        return load_or_compute_entry(self.register_checkpoint(*inputs), step) if self.is_enabled else step()

    def iterate_checkpointed[State](
        self, inputs: Iterable[object], state: State, step: Callable[[State], State], is_final: Callable[[State], bool]
    ) -> State:
        """Apply `step` to `state` until `is_final`. Only the latest state is kept, from which a later job resumes."""
        key = self.register_checkpoint(*inputs) if self.is_enabled else None
        state = load_or_compute_entry(key, lambda: state) if key else state
        while not is_final(state):
            state = store_entry(key, step(state)) if key else step(state)
        return state

    def register_checkpoint(self, *inputs: object) -> str:
        """Return the cache key of the step that depends on `inputs`."""
        self._keys.append(key := hash_values("step", *inputs))
        return key

    def delete_checkpoints(self) -> None:
        delete_entries(self._keys)
