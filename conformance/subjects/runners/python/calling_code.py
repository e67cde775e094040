"""Cuts from modules the source that a script needs to call a runtime as the worker does."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


def names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def is_false(test: ast.expr, scope: dict[str, Any]) -> bool:
    """Only a test of the options and the model can be decided here."""
    try:
        return not eval(compile(ast.Expression(test), "", "eval"), scope)
    except NameError:
        return False


def text_of(statement: ast.stmt, lines: list[str], scope: dict[str, Any]) -> str:
    """Without annotations, and without the branches that these options and this model skip."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    kept = dict(list(enumerate(lines, 1))[first - 1 : statement.end_lineno])
    if isinstance(statement, ast.AnnAssign):
        kept[first] = re.sub(r": [^=]+ =", " =", kept[first], count=1)
    for node in ast.walk(statement):
        if not isinstance(node, ast.FunctionDef):
            continue
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        kept[node.lineno] = f"{' ' * node.col_offset}def {node.name}({ast.unparse(node.args)}):"
        for number in range(node.lineno, node.returns.lineno if node.returns else 0):
            del kept[number + 1]
    if isinstance(statement, ast.FunctionDef) and statement.name in ("prepare", "optimize"):
        for branch in statement.body:
            if isinstance(branch, ast.If) and not branch.orelse and is_false(branch.test, scope):
                for number in range(branch.lineno, (branch.end_lineno or 0) + 1):
                    del kept[number]
    return re.sub(r"  # (type|noqa|isort):.*", "", "\n".join(kept.values()))


def names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return {target.id for target in targets if isinstance(target, ast.Name)}


def statements_of(module: ModuleType, known: dict[str, Any]) -> Iterator[tuple[set[str], str]]:
    source = inspect.getsource(module)
    for statement in ast.parse(source).body[1:]:
        text = text_of(statement, source.splitlines(), vars(module) | known)
        yield names_bound_by(statement), text


def source_for(main: str, modules: list[ModuleType], known: dict[str, Any]) -> tuple[str, str]:
    """
    The imports and the definitions that `main` needs. A statement that binds no name sets
    something for a later import, and is always needed.
    """
    statements = [found for module in modules for found in statements_of(module, known)]
    needed = names_in(main)
    while True:
        texts = [text for names, text in statements if not names or names & needed]
        used = needed.union(*map(names_in, texts))
        if used == needed:
            break
        needed = used
    settings = [text for names, text in statements if not names]
    imports = sorted({text for text in texts if text.startswith(("import ", "from "))}, key=order)
    standard = [text for text in imports if package_of(text) in sys.stdlib_module_names]
    others = [text for text in imports if text not in standard]
    definitions = [text for text in texts if text not in imports and text not in settings]
    head = "\n".join([*standard, "", *settings, *others])
    return head, "\n\n\n".join(definitions)


def package_of(statement: str) -> str:
    return re.split(r"[ .]", statement)[1]


def order(statement: str) -> tuple[bool, str]:
    return statement.startswith("from "), statement
