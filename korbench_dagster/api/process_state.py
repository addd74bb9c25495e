"""Leaving the calling program as it was found, whatever Dagster, torch and transformers do meanwhile."""

import logging
import os
import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_SET_BY_A_RUN = (
    "DAGSTER_DISABLE_TELEMETRY",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY",
    "LRU_CACHE_CAPACITY",
    "SUBMITIT_LOG_LEVEL",
)


@contextmanager
def left_as_it_was() -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        for name in (name for name in _SET_BY_A_RUN if name not in os.environ):
            undo.callback(os.environ.pop, name, None)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                undo.callback(_restore_handler, number, signal.getsignal(number))
        undo.enter_context(_logging_kept())
        if "torch" in sys.modules:  # Or the program has no state there.
            undo.enter_context(_torch_kept())
        yield


def _restore_handler(number: int, handler: "signal._HANDLER") -> None:
    if handler is not None and signal.getsignal(number) is not handler:
        signal.signal(number, handler)


@contextmanager
def _torch_kept() -> Iterator[None]:
    import torch

    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng(gpus))
        for gpu in gpus:
            undo.callback(torch.cuda.set_device, gpu)
        # A training loop's autocast would change the scores, and not the model's identity.
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                undo.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def _logging_kept() -> Iterator[None]:
    """Loading a model quietens transformers, and the Hub's progress bars with it."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    before = {own: (own.level, own.disabled) for own in loggers if isinstance(own, logging.Logger)}
    handlers = list(logging.root.handlers)
    library, hub = (sys.modules.get(name) for name in ("transformers.utils.logging", "huggingface_hub.utils"))
    had_bars = library is None or library.is_progress_bar_enabled()
    hub_had_bars = hub is None or not hub.are_progress_bars_disabled()
    try:
        yield
    finally:
        if now := sys.modules.get("transformers.utils.logging"):
            if library is None:
                now.set_verbosity(now.log_levels.get(os.getenv("TRANSFORMERS_VERBOSITY"), logging.WARNING))
            if (
                had_bars
                and not now.is_progress_bar_enabled()
                and "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ
            ):
                now.enable_progress_bar()
            if hub and hub.are_progress_bars_disabled() == hub_had_bars:
                (hub.enable_progress_bars if hub_had_bars else hub.disable_progress_bars)()
        logging.root.handlers[:] = handlers
        for logger, (level, disabled) in before.items():
            logger.setLevel(level)
            logger.disabled = disabled
