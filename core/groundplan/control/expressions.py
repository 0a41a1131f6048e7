"""Interprets cost expressions: a subset of Python's expression syntax, evaluated with numpy.

The text is parsed and never executed. Each allowlisted syntax node becomes a closure once, with the size of
its result known in advance, so that evaluation broadcasts over any leading batch axes.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundplan.api.cost_programs import MAX_EXPRESSION_LENGTH
from groundplan.control.functions import ELEMENTWISE_FUNCTIONS, FUNCTION_NAMES, VECTOR_FUNCTIONS
from groundplan.errors import InvalidRequest, format_unknown_name, quote_text

Array = NDArray[np.float64]
Values = Mapping[str, Any]
"""Variable name to value. A scalar has the shape `batch`, and a vector has the shape `(*batch, size)`.

The batch shapes of different variables need only be broadcastable.
"""

MAX_DEPTH = 32
MAX_NODES = 400
_MAX_VECTOR_SIZE = 4
_SCALAR = 0
_AXES = "xyz"
# Python's tokenizer would print a warning for `1if`, and would drop the text after `#`.
_UNSUPPORTED_TEXT = re.compile(r"""['"#\\]|(?<!\w)\d[\d.]*+(?:[eE][+-]?\d++)?+[^\W\d]""")
_ARITHMETIC_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_COMPARISON_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


class ExpressionError(InvalidRequest):
    """An expression is invalid, or its value is not finite."""


@dataclass(frozen=True, slots=True)
class Expression:
    """A compiled scalar expression. `variables` are the names whose current values it reads."""

    text: str
    variables: frozenset[str]
    _function: Callable[[Values], Any]

    def evaluate(self, values: Values) -> Array:
        """Return the value for `values`, with the broadcast batch shape of the variables that it reads.

        Raises ExpressionError if any element is not finite.
        """
        with np.errstate(all="ignore"):
            result: Array = self._function(values)
        if not np.isfinite(result).all():
            raise ExpressionError(f"the value of {quote_text(self.text)} is not finite")
        return result


class _Operand(NamedTuple):
    evaluate: Callable[[Values], Any]
    size: int
    variables: frozenset[str]


def compile_expression(text: str, initial_values: Values) -> Expression:
    """Return the scalar expression `text`, or raise ExpressionError.

    `initial_values` is one unbatched state. It defines the variables, their sizes and `initial(...)`.
    """
    return _compile_text(text, _Compiler(initial_values).compile_scalar)


def compile_constraint(text: str, initial_values: Values) -> Expression:
    """Return the violation of the constraint `text`: an expression that is at most 0 where it holds.

    `text` is an inequality, several joined by `and` and `or`, or a scalar that is the violation itself.
    `initial_values` and errors are as for `compile_expression`.
    """
    return _compile_text(text, _Compiler(initial_values).compile_violation)


def _compile_text(text: str, compile_node: Callable[[ast.expr], _Operand]) -> Expression:
    try:
        with np.errstate(all="ignore"):
            operand = compile_node(_parse_text(text))
    except ValueError as error:
        raise ExpressionError(f"{quote_text(text)}: {error}") from None
    return Expression(text, operand.variables, operand.evaluate)


def _parse_text(text: str) -> ast.expr:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"{len(text)} characters; the limit is {MAX_EXPRESSION_LENGTH}")
    if match := _UNSUPPORTED_TEXT.search(text):
        raise ValueError(f"unexpected {match[0]!r}; expressions contain only numbers, names and operators")
    try:
        root = ast.parse(" ".join(text.split()), mode="eval").body
    except SyntaxError as error:
        raise ValueError(error.msg) from None
    except (RecursionError, MemoryError):
        raise ValueError(f"the nesting depth exceeds the limit of {MAX_DEPTH}") from None
    level: list[ast.AST] = [root]
    node_count = 0
    for _ in range(MAX_DEPTH):
        node_count += len(level)
        level = [
            child for node in level for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)
        ]
    if level:
        raise ValueError(f"the nesting depth exceeds the limit of {MAX_DEPTH}")
    if node_count > MAX_NODES:
        raise ValueError(f"{node_count} syntax nodes; the limit is {MAX_NODES}")
    return root


def _create_constant(value: Any, size: int) -> _Operand:
    if not np.isfinite(value).all():
        raise ValueError("a constant part of it is not finite")
    return _Operand(lambda _: value, size, frozenset())


def _apply_function(function: Callable[..., Any], operands: Sequence[_Operand], size: int) -> _Operand:
    """Return the operand `function(*operands)` of `size`. It is folded if `operands` are constants."""
    variables = frozenset[str]().union(*(operand.variables for operand in operands))
    arguments = [operand.evaluate for operand in operands]
    if not variables:
        return _create_constant(function(*(argument({}) for argument in arguments)), size)
    first, last = arguments[0], arguments[-1]
    if len(arguments) == 1:
        return _Operand(lambda values: function(first(values)), size, variables)
    if len(arguments) == 2:
        return _Operand(lambda values: function(first(values), last(values)), size, variables)
    return _Operand(lambda values: function(*[argument(values) for argument in arguments]), size, variables)


def _get_common_size(operands: Sequence[_Operand]) -> int:
    sizes = sorted({operand.size for operand in operands} - {_SCALAR})
    if len(sizes) > 1:
        raise ValueError(f"it combines vectors of the sizes {sizes[0]} and {sizes[1]}")
    return sizes[0] if sizes else _SCALAR


def _apply_elementwise(function: Callable[..., Any], operands: Sequence[_Operand]) -> _Operand:
    size = _get_common_size(operands)
    broadcastable = [
        operand if operand.size == size else _apply_function(_append_axis, [operand], size)
        for operand in operands
    ]
    return _apply_function(function, broadcastable, size)


def _append_axis(scalar: Any) -> Any:
    return np.asarray(scalar)[..., None]


def _stack_components(*components: Any) -> Any:
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def _select_components(vector: _Operand, index: int | slice) -> _Operand:
    if vector.size == _SCALAR:
        raise ValueError("a scalar has no components")
    try:
        selection = range(vector.size)[index]
    except IndexError:
        raise ValueError(f"index {index} is out of range for a vector of size {vector.size}") from None
    size = _SCALAR if isinstance(selection, int) else len(selection)
    if isinstance(selection, range) and not selection:
        raise ValueError("the slice is empty")
    return _apply_function(operator.itemgetter((..., index)), [vector], size)


def _parse_index(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Constant(value=int() as index):
            return int(index)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as index)):
            return -index
        case ast.Slice(step=None):
            return slice(_parse_index(node.lower), _parse_index(node.upper))
    raise ValueError("an index must be an integer, or a slice such as `:2`")


@dataclass(frozen=True)
class _Compiler:
    initial_values: Values

    def compile_scalar(self, node: ast.expr) -> _Operand:
        operand = self._compile_node(node)
        if operand.size != _SCALAR:
            raise ValueError(f"{quote_text(ast.unparse(node))} is a vector, but a scalar is expected")
        return operand

    def compile_violation(self, node: ast.expr) -> _Operand:
        match node:
            case ast.BoolOp():
                return self._combine(node.op, list(map(self.compile_violation, node.values)), "max", "min")
            case ast.Compare():
                differences = [
                    _apply_elementwise(np.subtract, pair if isinstance(op, ast.Lt | ast.LtE) else pair[::-1])
                    for op, pair in self._compile_comparisons(node)
                ]
                return _apply_elementwise(ELEMENTWISE_FUNCTIONS["max"][0], differences)
            case ast.IfExp():
                branches = [self.compile_violation(node.body), self.compile_violation(node.orelse)]
                return _apply_elementwise(np.where, [self.compile_scalar(node.test), *branches])
        return self.compile_scalar(node)

    def _compile_node(self, node: ast.expr) -> _Operand:
        match node:
            case ast.Constant(value=int() | float() as number):
                return _create_constant(np.float64(str(number + 0)), _SCALAR)  # `str` overflows to `inf`.
            case ast.Name(id=name):
                return self._compile_variable(name)
            case ast.UnaryOp(op=ast.USub()):
                return _apply_elementwise(np.negative, [self._compile_node(node.operand)])
            case ast.UnaryOp(op=ast.UAdd()):
                return self._compile_node(node.operand)
            case ast.BinOp() if type(node.op) in _ARITHMETIC_OPERATORS:
                operands = [self._compile_node(node.left), self._compile_node(node.right)]
                return _apply_elementwise(_ARITHMETIC_OPERATORS[type(node.op)], operands)
            case ast.Compare():
                results = [
                    _apply_elementwise(_COMPARISON_OPERATORS[type(op)], pair)
                    for op, pair in self._compile_comparisons(node)
                ]
                return self._combine_truth_values(ast.And(), results)
            case ast.BoolOp():
                return self._combine_truth_values(node.op, list(map(self.compile_scalar, node.values)))
            case ast.IfExp():
                branches = [self._compile_node(node.body), self._compile_node(node.orelse)]
                return _apply_elementwise(np.where, [self.compile_scalar(node.test), *branches])
            case ast.List(elts=items) | ast.Tuple(elts=items) if 2 <= len(items) <= _MAX_VECTOR_SIZE:
                return _apply_function(_stack_components, list(map(self.compile_scalar, items)), len(items))
            case ast.Attribute(attr="x" | "y" | "z" | "xy" as axes):
                index = slice(2) if axes == "xy" else _AXES.index(axes)
                return _select_components(self._compile_node(node.value), index)
            case ast.Subscript():
                return _select_components(self._compile_node(node.value), _parse_index(node.slice))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._compile_call(name, list(map(self._compile_node, node.args)))
        raise ValueError(f"{quote_text(ast.unparse(node))} is not supported")

    def _compile_variable(self, name: str) -> _Operand:
        if name in self.initial_values:
            shape = np.shape(self.initial_values[name])
            return _Operand(operator.itemgetter(name), shape[0] if shape else _SCALAR, frozenset([name]))
        if name == "pi":
            return _create_constant(np.float64(np.pi), _SCALAR)
        raise ValueError(format_unknown_name("variable", name, self.initial_values))

    def _compile_comparisons(self, node: ast.Compare) -> list[tuple[ast.cmpop, tuple[_Operand, _Operand]]]:
        if any(type(op) not in _COMPARISON_OPERATORS for op in node.ops):
            raise ValueError("the only comparisons are <, <=, > and >=")
        operands = map(self.compile_scalar, [node.left, *node.comparators])
        return list(zip(node.ops, pairwise(operands), strict=True))

    @staticmethod
    def _combine(op: ast.boolop, operands: list[_Operand], and_name: str, or_name: str) -> _Operand:
        name = and_name if isinstance(op, ast.And) else or_name
        return _apply_elementwise(ELEMENTWISE_FUNCTIONS[name][0], operands)

    def _combine_truth_values(self, op: ast.boolop, operands: list[_Operand]) -> _Operand:
        """Return 1 where all of `operands` are nonzero for `and`, or any for `or`, and 0 elsewhere."""
        indicators = [_apply_elementwise(lambda value: np.not_equal(value, 0) * 1.0, [o]) for o in operands]
        return self._combine(op, indicators, "min", "max")

    def _compile_call(self, name: str, arguments: list[_Operand]) -> _Operand:
        if name not in FUNCTION_NAMES:
            raise ValueError(format_unknown_name("function", name, FUNCTION_NAMES))
        if name in ELEMENTWISE_FUNCTIONS:
            function, count = ELEMENTWISE_FUNCTIONS[name]
            _check_argument_count(name, arguments, count or max(2, len(arguments)))
            return _apply_elementwise(function, arguments)
        if name == "initial":
            _check_argument_count(name, arguments, 1)
            return _create_constant(np.array(arguments[0].evaluate(self.initial_values)), arguments[0].size)
        vector_function = VECTOR_FUNCTIONS[name]
        _check_argument_count(name, arguments, vector_function.argument_count)
        size = _get_common_size(arguments)
        if any(argument.size == _SCALAR for argument in arguments) or (name == "cross" and size != 3):
            raise ValueError(f"{name} takes vectors{' of size 3' if name == 'cross' else ', not scalars'}")
        result_size = size if vector_function.returns_vector else _SCALAR
        return _apply_function(vector_function.apply, arguments, result_size)


def _check_argument_count(name: str, arguments: list[_Operand], expected_count: int) -> None:
    if len(arguments) != expected_count:
        raise ValueError(f"the argument count of {name} is {len(arguments)}; expected {expected_count}")
