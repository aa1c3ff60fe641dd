"""The built-in spouts and bolts. Each is an ordinary subprocess on the public Python client.

A connector is a folder. Its `spec.py` describes it to the runtime, and so imports nothing heavy.
Its `spout.py` and `bolt.py` are the programs.
"""

from anybolt_bridge.memory import tune_for_imports

tune_for_imports()  # a program imports numpy and the like before it imports the client
