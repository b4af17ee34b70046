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
    specs = {path.stem: path for path in sorted(_examples().glob("*.toml"))}
    if listing:
        for name, path in specs.items():
            print(f"{name:{max(map(len, specs))}}  {path.read_text('utf-8').splitlines()[0].removeprefix('# ')}")
        return
    if example.endswith(".toml") and output is None:
        example, output = Path(example).stem if Path(example).stem in specs else "starter", Path(example)
    if example not in specs:
        raise InputError(
            f"There is no example {example!r}. {suggest(example, specs)} `demsweep init --list` lists them."
        )
    target = output or Path()
    target = target / specs[example].name if target.is_dir() else target
    text = specs[example].read_text("utf-8")
    files = {target: text} | {
        target.with_name(code.name): code.read_text("utf-8")
        for code in _examples().glob("*.py")
        if f'"{code.name}:' in text
    }
    for path, content in files.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != content.encode()):
            raise InputError(f"{path} exists, and is left alone. Move it, or choose another place with -o.")
    target.parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content.encode())
        print(f"wrote {path}")
    print(f"Next: demsweep run {shlex.join([str(target), '-o', str(target.with_suffix('.zarr'))])}")


def _examples() -> Path:
    """A wheel carries them inside the package; a checkout has them at its top."""
    package = Path(__file__).resolve().parents[1]
    return package / "examples" if (package / "examples").is_dir() else package.parents[1] / "examples"
