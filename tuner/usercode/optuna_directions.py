"""Reads from an Optuna script's text whether its study minimises or maximises.

A wrong answer would crown the worst trial, and no answer only costs a warning. So whatever the
text leaves open gives no answer.
"""

import ast
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

Directions = tuple[str, ...]


def directions_in(file: Path) -> Directions:
    """Return the directions on which all the studies in `file` agree, or else none."""
    tree = ast.parse(file.read_bytes())
    constants, optuna_names = _constants(tree), _imported_from_optuna(tree)
    found: set[Directions] = set()
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        function = ast.unparse(call.func)
        if function.endswith("load_study"):
            found.add(())  # Its direction is in its storage.
        elif function.endswith("create_study"):
            named = {keyword.arg: keyword.value for keyword in call.keywords}
            if value := named.get("direction") or named.get("directions"):
                found.add(_evaluate(value, constants))
            elif None in named:
                found.add(())  # It may be among the `**options`.
            elif function.partition(".")[0] in optuna_names:
                found.add(("minimize",))  # A helper of the user's need not share this default.
    return found.pop() if len(found) == 1 else ()


def _evaluate(value: ast.expr, constants: Mapping[str, ast.expr]) -> Directions:
    match value:
        case ast.Constant("minimize" | "maximize" as direction):
            return (direction,)
        case ast.Attribute(attr="MINIMIZE" | "MAXIMIZE" as member):
            return (member.lower(),)
        case ast.Name(name) if name in constants:
            return _evaluate(constants[name], {k: v for k, v in constants.items() if k != name})
        case ast.List(items) | ast.Tuple(items):
            parts = [_evaluate(item, constants) for item in items]
            return sum(parts, ()) if all(parts) else ()
    return ()


def _constants(tree: ast.Module) -> dict[str, ast.expr]:
    """Return the values of the names that the top level assigns and nothing else binds."""
    bindings = Counter(map(_bound_name, ast.walk(tree)))
    values = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                values[name] = value
            case ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                values[name] = value
    return {name: value for name, value in values.items() if bindings[name] == 1}


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.alias():
            return node.asname or node.name
    return None


def _imported_from_optuna(tree: ast.Module) -> set[str]:
    names = {"optuna"}
    for node in ast.walk(tree):
        match node:
            case ast.alias("optuna" | "optuna.study", str(name)):
                names.add(name)
            case ast.ImportFrom("optuna" | "optuna.study", aliases):
                names.update(alias.asname or alias.name for alias in aliases)
    return names
