"""Prints a streamparse topology as Flux, in JSON. It runs under the project's own Python.

Arguments: the topology's file, its name, and the environment that picks among `par` values.
"""

import json
import os
import runpy
import sys


def main(file: str, name: str, environment: str) -> None:
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the project's code may print

    from streamparse import Topology

    folder = os.path.dirname(file)
    sys.path[:1] = [os.path.join(os.path.dirname(folder), "src"), folder]
    found = [
        value
        for value in runpy.run_path(file, run_name=name).values()
        if isinstance(value, type(Topology)) and value.specs
    ]
    own = [topology for topology in found if topology.__module__ == name] or found
    if not own:
        sys.exit(f"{file} defines no streamparse Topology.")
    topology = own[0]
    for spec in topology.specs:
        if isinstance(spec.par, dict):
            if environment not in spec.par:
                sys.exit(f"`{spec.name}` has a `par` only for {list(spec.par)}. Pass --env.")
            spec.par = spec.par[environment]
    with result:
        json.dump(dict(topology.to_flux_dict(name), config=topology.config), result)


if __name__ == "__main__":
    main(*sys.argv[1:])
