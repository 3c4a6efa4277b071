"""The `warpsweep` command. Loading it tunes the process, so a script's driver loads it too."""

import atexit
import gc
import os

gc.set_threshold(50_000)  # at Python's default, a fifth of the time goes on collecting nothing
atexit.register(gc.freeze)  # spares a last collection over every loaded library
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or each core spins as NumPy loads


def main() -> None:
    gc.disable()  # until the command's libraries have loaded
    from warpsweep import cli

    cli.main()


if __name__ == "__main__":
    main()
