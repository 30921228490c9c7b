"""A run that saves its state as it goes, and carries on from what an earlier one saved."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from os.path import expanduser

from ebbtide import _core
from ebbtide._errors import PlanError
from ebbtide._execution import Execution
from ebbtide._status import Stats
from ebbtide._types import WriteOptions

__tracebackhide__ = True


def has_checkpoint(options: WriteOptions) -> bool:
    """Whether `options` ask for checkpoints. If not, they are left as plain `RunOptions`."""
    if options.get("checkpoint") is not None:
        return True
    if "checkpoint_every" in options and "checkpoint" not in options:
        raise PlanError("checkpoint_every= needs checkpoint=, the folder in which to keep the checkpoints")
    options.pop("checkpoint", None)
    options.pop("checkpoint_every", None)
    return False


def run_with_checkpoints(
    plan: _core.Plan,
    options: WriteOptions,
    to: str | tuple[str, _core.FileFormat],
    *,
    send: Callable[[_core.Table], None] | None = None,
    flush: Callable[[], None] = lambda: None,
) -> Stats:
    """Run a job from its last checkpoint to its end. The counts are those of the whole job, earlier runs included.

    `to` is a folder of part files and their format. Or it names a call, with no secret in it, whose `send` takes the
    results, and whose `flush` returns only once all that were sent have arrived.
    """
    folder, every = options.pop("checkpoint"), options.pop("checkpoint_every", "10s")
    if not folder:
        raise PlanError(f"checkpoint= takes the path of a folder, got {folder!r}")
    with closing(_core.Checkpointer(expanduser(folder), every, plan, to)) as checkpointer:
        if counts := checkpointer.finished():
            return Stats(*counts, 0.0)
        run = _Checkpointed(plan, options, unattended=to != "print", checkpointer=checkpointer)
        return run.deliver(checkpointer, send or checkpointer.write, flush)


class _Checkpointed(Execution):
    def deliver(
        self, checkpointer: _core.Checkpointer, send: Callable[[_core.Table], None], flush: Callable[[], None]
    ) -> Stats:
        with closing(self._run), _ctrl_c_held(self._run.live) as pressed, closing(self.bursts()) as bursts:
            for table in bursts:
                send(table)
                if checkpointer.is_due(self._run, stopping := bool(pressed)):
                    flush()
                    checkpointer.commit(self._run)
                if stopping:
                    break
            checkpointer.wait()
        return self.stats()


@contextmanager
def _ctrl_c_held(wanted: bool) -> Iterator[list[int]]:
    """Put a first Ctrl-C in a list, and raise it on leaving, so that a live job can stop at a checkpoint."""
    import signal
    import threading

    def hold(number: int, _frame: object) -> None:
        pressed.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    pressed: list[int] = []
    ours = threading.current_thread() is threading.main_thread()
    if wanted and ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, hold)
    try:
        yield pressed
    finally:
        if signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt
