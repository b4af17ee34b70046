import shlex
from pathlib import Path
from typing import Annotated

import typer

from demsweep.errors import InputError, suggest


def init(
    example: Annotated[
        str, typer.Argument(help="An example's name, or the path of a .toml file for the starter.")
    ] = "starter",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="SPEC", help="By default, EXAMPLE.toml.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the examples.")] = False,
) -> None:
    """Write a commented starter spec or an example, with any code that it needs."""
    files = {path.name: path.read_text("utf-8") for path in sorted(_examples().iterdir()) if path.is_file()}
    needs = {name: [other for other in files if f'"{other}:' in text] for name, text in files.items()}
    examples = {Path(name).stem: name for name in files if not any(name in needed for needed in needs.values())}
    if listing:
        for stem, name in examples.items():
            print(stem.ljust(max(map(len, examples)) + 1), files[name].splitlines()[0].strip('# "'))
        return
    if example.endswith(".toml") and output is None:
        example, output = Path(example).stem if Path(example).stem in examples else "starter", Path(example)
    if example not in examples:
        raise InputError(f"There is no example {example!r}. {suggest(example, examples)} See `demsweep init --list`.")
    name, target = examples[example], output or Path()
    target = target / name if target.is_dir() else target
    wanted = {target: files[name]} | {target.with_name(other): files[other] for other in needs[name]}
    for path, text in wanted.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != text.encode()):
            raise InputError(f"{path} exists, and is left alone. Move it, or choose another place with -o.")
    target.parent.mkdir(parents=True, exist_ok=True)
    for path, text in wanted.items():
        path.write_bytes(text.encode())
        print(f"wrote {path}")
    if name.endswith(".toml"):
        print(f"Next: demsweep run {shlex.join([str(target), '-o', str(target.with_suffix('.zarr'))])}")


def _examples() -> Path:
    """A wheel carries them inside the package; a checkout has them at its top."""
    package = Path(__file__).resolve().parents[1]
    return package / "examples" if (package / "examples").is_dir() else package.parents[1] / "examples"
