"""`anybolt import` and `anybolt export`: to and from Storm's ways of writing a topology."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from anybolt.cli._shared import TopologyArgument, app, fail, printable, refuse

Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]

importers = typer.Typer(
    help="Write the topology file for another tool's project.", no_args_is_help=True
)
app.add_typer(importers, name="import")


@importers.command()
def streamparse(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="topologies/NAME.py")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, NAME.yaml in the project.")
    ] = None,
    env: Annotated[str | None, typer.Option(help="An environment in config.json.")] = None,
    python: Annotated[str | None, typer.Option(help="A Python that has streamparse.")] = None,
    force: Force = False,
) -> None:
    """Write the topology file for a streamparse project. This runs FILE."""
    from anybolt.topology.streamparse_import import import_streamparse, project_of

    output = output or Path(os.path.relpath(project_of(file) / f"{file.stem}.yaml"))
    text = import_streamparse(file, output.parent.resolve(), env, python)
    _write(output, text, force)
    _show_next_step(output)


@importers.command()
def flux(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A Flux file.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="By default, FILE.anybolt.yaml in the project."),
    ] = None,
    force: Force = False,
) -> None:
    """Write the topology file for one of Storm's Flux files.

    The status is 1 if the new file needs more before it can run, as for a Java component.
    """
    from anybolt.topology.flux_import import default_output, import_flux
    from anybolt.topology.problems import TopologyError
    from anybolt.topology.templates import load_with_stand_ins

    output = output or default_output(file)
    result = import_flux(file, output.parent.resolve())
    _write(output, result.text, force)
    for note in result.notes:
        typer.echo(f"note: {printable(note)}", err=True)
    try:
        _, variables = load_with_stand_ins(output)
    except TopologyError as error:
        fail(f"Wrote {output}, but it cannot run yet:\n{error}")
    if unset := sorted(variables - os.environ.keys()):
        typer.echo(f"note: set {', '.join(unset)} for the run.", err=True)
    _show_next_step(output)


def _show_next_step(output: Path) -> None:
    typer.echo(f"Wrote {output}. Run it with: anybolt run {shlex.quote(str(output))}")


@app.command()
def export(
    file: TopologyArgument,
    flux: Annotated[bool, typer.Option("--flux", help="Write Flux, for Apache Storm.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, standard output.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a topology out for Apache Storm, and name what Storm cannot do."""
    from anybolt.topology.flux_export import export_file

    if not flux:
        refuse("Name the format: anybolt export --flux FILE")
    result = export_file(file)
    for difference in result.differences:
        typer.echo(f"differs on Storm: {difference}", err=True)
    for obstacle in result.obstacles:
        typer.echo(f"cannot run on Storm: {obstacle}", err=True)
    if result.obstacles:
        raise typer.Exit(1)
    if output:
        _write(output, result.text, force)
    else:
        typer.echo(result.text, nl=False)


def _write(path: Path, text: str, force: bool) -> None:
    try:
        with path.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        refuse(f"{path} exists. Pass --force to replace it, or --output to write elsewhere.")
    except OSError as error:
        refuse(f"{path} cannot be written: {error.strerror}.")
