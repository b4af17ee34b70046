"""What a module's source says, apart from how it is written."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from demsweep.errors import InputError
from demsweep.usercode.bundle import Module

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOKS_UP_BY_NAME = {"globals", "vars", "eval", "exec", "modules", "__getattr__"}


def statements(module: Module) -> list[ast.stmt]:
    """Without docstrings, and without what runs only when the file is a script."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(module.source, module.file)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"{module.file} is not valid Python: {error}. Correct it.") from None
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)):
            node.body = [
                it for it in node.body if not (isinstance(it, ast.Expr) and isinstance(it.value, ast.Constant))
            ]
        elif isinstance(node, ast.Constant):
            node.kind = None
    return [it for it in tree.body if not _is_main_guard(it)]


def reached(body: list[ast.stmt], names: Iterable[str]) -> list[ast.stmt]:
    """The statements that can bear on these names, so that adding another function to a file changes nothing.

    When in doubt a statement is kept: a needless `--redo` is better than a stale cell.
    """
    local = {it.name for it in body if isinstance(it, _DEFINITIONS)}
    needed, kept = set(names), set[int]()
    while more := [
        index
        for index, it in enumerate(body)
        if index not in kept and ((binds := _only_binds(it, local)) is None or binds & needed)
    ]:
        kept.update(more)
        for node in (node for index in more for node in ast.walk(body[index])):
            if isinstance(node, ast.Name):
                needed.add(node.id)
            if getattr(node, "id", None) in _LOOKS_UP_BY_NAME or getattr(node, "attr", None) in _LOOKS_UP_BY_NAME:
                return body
    return body if "__getattr__" in local else [body[index] for index in sorted(kept)]


def imported(body: list[ast.stmt], name: str, module: Module) -> Iterator[str]:
    """The full name of everything that these statements may load as a module, with its parents."""
    package = name.split(".") if module.file.endswith("__init__.py") else name.split(".")[:-1]
    for node in (node for it in body for node in ast.walk(it)):
        paths: list[list[str]] = []
        if isinstance(node, ast.Import):
            paths = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else []
            paths = [[*start, *(node.module.split(".") if node.module else []), alias.name] for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            paths = [str(it.value).split(".") for it in node.args[:1] if isinstance(it, ast.Constant)]
        for path in paths:
            yield from (".".join(path[:end]) for end in range(1, len(path) + 1))


def _only_binds(statement: ast.stmt, local: set[str]) -> set[str] | None:
    """The names that a statement defines, if it does nothing else."""
    if isinstance(statement, _DEFINITIONS):
        heads = [*statement.decorator_list, *getattr(statement, "bases", [])]
        may_register = any(isinstance(it, ast.Name) and it.id in local for head in heads for it in ast.walk(head))
        return None if may_register or any(isinstance(it, ast.Attribute) for it in heads) else {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        names = {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
        return None if "*" in names else names
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        calls = any(isinstance(it, ast.Call | ast.NamedExpr) for it in ast.walk(statement))
        if not calls and all(isinstance(it, ast.Name) for it in targets):
            return {it.id for it in targets if isinstance(it, ast.Name)}
    return None


def _is_main_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and ast.unparse(statement.test) == "__name__ == '__main__'"
    )
