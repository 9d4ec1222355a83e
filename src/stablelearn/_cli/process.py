"""Run a command, and turn whatever stops it into one line and an exit status."""

import gc
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import cache

from cyclopts import App, CycloptsError, Parameter

from stablelearn import __version__
from stablelearn._cli.audit import audit
from stablelearn._cli.check import check
from stablelearn._cli.demo import demo
from stablelearn._cli.evaluate import evaluate
from stablelearn._cli.fit import fit
from stablelearn._cli.predict import predict
from stablelearn._cli.terminal import note, progress_bars
from stablelearn._core.progress import watching

MISTAKE, BUG, INTERRUPTED, CLOSED_PIPE, TERMINATED = 2, 70, 130, 141, 143
_EXTRAS = {
    "cv2": "vision",
    **dict.fromkeys(["dask", "distributed"], "dask"),
    **dict.fromkeys(["torch", "transformers"], "pretrained"),
}

app = App(
    name="stablelearn",
    help="Prediction that stays accurate when the data shifts. Start with: stablelearn demo",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_int_as_exit_code_else_zero",
    suppress_keyboard_interrupt=False,
)
app.command(demo, sort_key=0)
app.command(fit, sort_key=1)
app.command(predict, sort_key=2)
app.command(audit, sort_key=3)
app.command(check, sort_key=4)
app.command(evaluate, sort_key=5)


def start() -> int:
    """`main` as a process of its own."""
    # The libraries make a few hundred thousand objects that live until exit. Searching them for garbage,
    # as they load and again at exit, took a fifth of a small fit.
    gc.set_threshold(50_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Leaving by an exception lets a half-written file be removed.
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        with warnings.catch_warnings(), watching(progress_bars if sys.stderr.isatty() else None):
            # A command may read a file twice, and what it finds there is news only once.
            note_once = cache(note)
            warnings.showwarning = lambda message, *_, **__: note_once(f"Warning: {message}")
            status = app(arguments, exit_on_error=False, print_error=False)
            sys.stdout.flush()
            return int(status)
    except BaseException as error:
        return _explain(error)
    finally:
        signal.signal(signal.SIGTERM, usual)


def _explain(error: BaseException) -> int:
    if _was_interrupted(error):
        note("Interrupted.")
        return INTERRUPTED
    match error:
        case SystemExit():
            raise error
        case BrokenPipeError():
            _abandon_standard_output()
            return CLOSED_PIPE
        case OSError():
            if error.filename is None:
                _abandon_standard_output()
            message = (
                f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
            )
        case ModuleNotFoundError(name=str(name)) if name in _EXTRAS:
            message = f"This needs {name}. Install stablelearn again with its [{_EXTRAS[name]}] extra."
        case MemoryError():
            message = "There is not enough memory. Use fewer rows or columns, or Parquet with --scheduler."
        case CycloptsError() | ValueError() if not _is_numerical(error):
            message = str(error)
        case _:
            # Not status 1, which a scheduled `check` would take for broken data.
            traceback.print_exception(error)
            return BUG
    note(f"Error: {' '.join(message.split())}")
    return MISTAKE


def _is_numerical(error: BaseException) -> bool:
    """NumPy's LinAlgError is a ValueError, but no user's mistake."""
    return "numpy" in sys.modules and isinstance(error, sys.modules["numpy"].linalg.LinAlgError)


def _was_interrupted(error: BaseException | None) -> bool:
    """Compiled libraries report Ctrl-C as an error of their own, raised while handling it."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__context__))


def _abandon_standard_output() -> None:
    """Keep Python from complaining, as it exits, of output that can no longer be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
