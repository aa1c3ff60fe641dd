"""The conformance kit: plays the host to one client, and judges its bytes against SPEC.md.

`cases` say what to send and expect, `host` holds one conversation, `wire` and `ledger` judge it
with no I/O, `links` carry it, `runner` runs many at once, and `reports` show the results.
"""
