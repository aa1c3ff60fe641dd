"""Runs the bolt."""

import os

if __name__ == "__main__":
    # Before numpy loads: OpenBLAS would start a busy thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from anybolt.connectors.window.bolt import Window

    Window().run()
