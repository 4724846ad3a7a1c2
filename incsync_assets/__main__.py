"""Starts the `incsync` command."""

import gc
import os
import sys


def main() -> None:
    # A run with nothing new is mostly start-up, of which collecting garbage would be a sixth.
    gc.set_threshold(200_000)
    # Arrow's own pool holds on to what each thread has freed, which is a third more memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Pydantic would search every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    # NumPy would start threads that spin, for algebra that only users' own assets can have.
    if sys.argv[1:2] != ["ui"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from incsync_assets.cli import app
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        app.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
