"""Lets the official summaries handle a category without tasks, such as action goals in a file of four rows.

The official code divides by the size of each category, and so raises ZeroDivisionError for an empty one.
"""

import ast
import inspect
import math
from collections.abc import Callable
from typing import Any


class _DivisionRewriter(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Div):
            return node
        return ast.Call(ast.Name(_divide_or_nan.__name__, ast.Load()), [node.left, node.right], [])


def _divide_or_nan(numerator: Any, denominator: Any) -> Any:
    return math.nan if denominator == 0 else numerator / denominator


def allow_empty_categories(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a copy of the module-level `function` in whose own body a division by zero gives NaN."""
    tree = ast.fix_missing_locations(_DivisionRewriter().visit(ast.parse(inspect.getsource(function))))
    namespace = function.__globals__ | {_divide_or_nan.__name__: _divide_or_nan}
    exec(compile(tree, inspect.getfile(function), "exec"), namespace)
    rewritten: Callable[..., Any] = namespace[function.__name__]
    return rewritten


def replace_undefined_rates(summary: Any) -> Any:
    """Return the nested dict `summary` with None in place of NaN, which JSON cannot represent."""
    if isinstance(summary, dict):
        return {name: replace_undefined_rates(value) for name, value in summary.items()}
    return None if isinstance(summary, float) and math.isnan(summary) else summary
