"""Whether two bundles would decide alike. Comments, docstrings, layout and the place on disk do not count."""

import ast
from pathlib import Path

from demsweep.usercode.bundle import Bundle
from demsweep.usercode.syntax import imported, reached, statements


def changed_parts(old: Bundle, new: Bundle) -> list[str]:
    # Both are read by this Python, since syntax trees differ between versions.
    before, after = _parts(old), _parts(new)
    return [part for part in before | after if before.get(part) != after.get(part)]


def _parts(bundle: Bundle) -> dict[str, object]:
    parts: dict[str, object] = {f"the file {Path(name).name}": data for name, data in bundle.files.items()}
    parts["its code or the values that it holds"] = bundle.objects_digest
    waiting, sources = list(bundle.strays), []
    for name, attribute in bundle.targets.values():
        if module := bundle.modules.get(name):
            body = reached(statements(module), [attribute.partition(".")[0]])
            sources.append((attribute, [ast.dump(it) for it in body]))
            waiting += [
                *imported(body, name, module),
                *(name.rsplit(".", up)[0] for up in range(1, name.count(".") + 1)),
            ]
        else:
            sources.append((attribute, [name]))
    parts["its source"] = sorted(sources)
    while waiting:
        name = waiting.pop()
        if (module := bundle.modules.get(name)) and f"the module {name}" not in parts:
            body = statements(module)
            parts[f"the module {name}"] = [ast.dump(it) for it in body]
            waiting += imported(body, name, module)
    return parts
