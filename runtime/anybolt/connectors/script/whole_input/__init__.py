"""Recognises common commands whose output depends on more than one line of their input.

Such a command gives a wrong result, with status 0, if each process sees only a part of the input.
Nothing is run to find out, and what is not recognised passes.
"""
