import subprocess
import sys

# The main thread waits in a read, as a bolt's does, while another learns that a TERM was sent.
PROGRAM = """
import os, signal, subprocess, threading
from anybolt.connectors.script.interruptions import block_term, interruptions, start_counting

def count():
    script = f"while read line; do kill {os.getpid()}; echo; done"
    with subprocess.Popen(["sh", "-c", script], stdin=-1, stdout=-1, bufsize=0) as killer:
        for sent in range(1, 2001):
            killer.stdin.write(b"\\n")
            killer.stdout.read(1)
            if interruptions() != sent:
                os._exit(1)
    os._exit(0)

block_term()
signal.signal(signal.SIGTERM, lambda *_: None)
start_counting()
threading.Thread(target=count).start()
os.read(os.pipe()[0], 1)
"""


def test_a_term_is_counted_as_soon_as_it_has_been_sent():
    assert subprocess.run([sys.executable, "-c", PROGRAM]).returncode == 0
