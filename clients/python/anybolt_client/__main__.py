"""`python -m anybolt_client FILE:NAME` serves a function as a bolt."""

import sys

from anybolt_client._functions.bolt import serve

if len(sys.argv) != 2 or ":" not in sys.argv[1]:
    sys.exit("usage: python -m anybolt_client FILE:FUNCTION")
serve(sys.argv[1])
