"""From a kernel's Python source to LLVM's.

The subset: assignment, `if`, `while`, `for` over `range` with a positive step, `break`, `continue`, `return`,
arithmetic, comparisons, indexing of pointers, and calls, which are inlined. A variable keeps the type of its first
value, `//` and `%` are for numbers that are not negative, and whatever depends on constants alone is done here.
Integers wrap at 64 bits, `and` and `or` give truths, and a product and a sum may be fused into one rounding.

numba takes more than ten times as long to compile the same kernels, which every fresh install would pay.
"""

import ast
import builtins
import inspect
import operator
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir

from demsweep.distances.compiler.arguments import Constant, Kinds, TupleKind, flattened
from demsweep.distances.compiler.primitives import Primitive
from demsweep.distances.compiler.values import (
    Address,
    cast,
    combine,
    common_type,
    float32,
    float64,
    int32,
    int64,
    is_constant,
    truth,
    type_of,
    widen,
)

_NUMBERS = {"int": int64, "float": float64}
_ELEMENTS = {"int32": int32, "int64": int64, "float32": float32, "float64": float64}
_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("div", operator.truediv),
    ast.FloorDiv: ("sdiv", operator.floordiv),
    ast.Mod: ("srem", operator.mod),
    ast.Pow: ("for constants only", operator.pow),
    ast.LShift: ("shl", operator.lshift),
    ast.RShift: ("ashr", operator.rshift),
    ast.BitAnd: ("and_", operator.and_),
    ast.BitOr: ("or_", operator.or_),
    ast.BitXor: ("xor", operator.xor),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}


class _Slot(NamedTuple):
    """A variable that is assigned more than once."""

    home: Address
    points_to: Any


def translate(function: Callable[..., None], name: str, kinds: Kinds) -> str:
    """A module with one C function, whose parameters are the flattened kinds."""
    module = ir.Module()
    types = [_NUMBERS.get(kind, ir.PointerType()) for kind in flattened(kinds)]
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), types), name)
    builder, parameters = ir.IRBuilder(entry.append_basic_block()), iter(entry.args)

    def argument(kind: Any) -> Any:
        if isinstance(kind, Constant):
            return kind.value
        if isinstance(kind, TupleKind):
            return kind.type(*map(argument, kind.fields))
        return next(parameters) if kind in _NUMBERS else Address(next(parameters), _ELEMENTS[kind])

    _Call(builder, function).run(list(map(argument, kinds)))
    builder.ret_void()
    return str(module)


@cache
def _parse(function: Callable[..., Any]) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]


class _Call:
    """One inlined call."""

    def __init__(self, builder: Any, function: Callable[..., Any]) -> None:
        self.builder, self.tree = builder, _parse(function)
        self.names: dict[str, Any] = {**vars(builtins), **function.__globals__}
        stored = [n.id for n in ast.walk(self.tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        self.assignments = Counter([*stored, *(argument.arg for argument in self.tree.args.args)])
        # A function that returns in one place may return a tuple too.
        self.assignments["return"] = sum(isinstance(node, ast.Return) for node in ast.walk(self.tree))
        self.loops: list[tuple[Any, Any]] = []
        self.end = builder.append_basic_block()

    def run(self, arguments: Sequence[Any]) -> Any:
        for parameter, value in zip(self.tree.args.args, arguments, strict=True):
            self.bind(parameter.arg, value)
        self.statements(self.tree.body)
        self.go(self.end, self.end)
        return self.read("return") if "return" in self.names else None

    def go(self, target: Any, resume: Any = None) -> None:
        self.builder.branch(target)
        self.builder.position_at_end(resume or self.builder.append_basic_block())

    def fork(self, test: Any, otherwise: Any) -> None:
        if test is True:
            return
        block = self.builder.append_basic_block()
        self.builder.cbranch(cast(self.builder, test, truth), block, otherwise)
        self.builder.position_at_end(block)

    def bind(self, name: str, value: Any) -> None:
        if self.assignments[name] == 1:
            self.names[name] = value
            return
        points_to, value = (value.element, value.at) if isinstance(value, Address) else (None, value)
        if not isinstance(self.names.get(name), _Slot):
            with self.builder.goto_entry_block():
                home = self.builder.alloca(type_of(value))
            self.names[name] = _Slot(Address(home, type_of(value)), points_to)
        slot = self.names[name]
        if (slot.home.element, slot.points_to) != (type_of(value), points_to):
            raise TypeError(f"{name} changes its type in {self.tree.name}")
        self.builder.store(cast(self.builder, value, slot.home.element), slot.home.at)

    def read(self, name: str) -> Any:
        held = self.names[name]
        if not isinstance(held, _Slot):
            return held
        value = self.builder.load(held.home.at, typ=held.home.element)
        return value if held.points_to is None else Address(value, held.points_to)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Tuple(targets):
                for each, part in zip(targets, value, strict=True):
                    self.assign(each, part)
            case _:
                cell = self.cell(target)
                self.builder.store(cast(self.builder, value, cell.element), cell.at)

    def cell(self, node: Any) -> Any:
        return combine(self.builder, "add", self.value(node.value), self.value(node.slice))

    def statements(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(expression):
                self.value(expression)
            case ast.Assign(targets, expression):
                value = self.value(expression)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign(target, sign, expression):
                self.assign(target, self.operate(sign, self.value(target), self.value(expression)))
            case ast.If(test, body, otherwise):
                self.branch(self.value(test), body, otherwise)
            case ast.While(test, body, []):
                self.loop(lambda: self.value(test), body, lambda: None)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), limits), body, []):
                self.count(name, [self.value(limit) for limit in limits], body)
            case ast.Break() | ast.Continue():
                self.go(self.loops[-1][isinstance(node, ast.Break)])
            case ast.Return(result):
                if result is not None:
                    self.bind("return", self.value(result))
                self.go(self.end)
            case _:
                raise SyntaxError(f"a kernel cannot hold {ast.unparse(node)}")

    def branch(self, test: Any, body: Sequence[ast.stmt], otherwise: Sequence[ast.stmt]) -> None:
        if is_constant(test):
            self.statements(body if test else otherwise)
            return
        other, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.fork(test, other)
        self.statements(body)
        self.go(after, other)
        self.statements(otherwise)
        self.go(after, after)

    def count(self, name: str, limits: list[Any], body: Sequence[ast.stmt]) -> None:
        start, stop, step = (0, limits[0], 1) if len(limits) == 1 else (*limits, 1)[:3]
        if is_constant(step) and step <= 0:
            raise SyntaxError(f"a kernel cannot count with the step {step}")
        # As in Python, the body may change the variable without changing the count.
        counter = f"counter {len(self.loops)}"
        self.assignments[name] += 1
        self.bind(counter, start)

        def goes_on() -> Any:
            return combine(self.builder, "<", self.read(counter), stop)

        def advance() -> None:
            self.bind(counter, self.builder.add(self.read(counter), cast(self.builder, step, int64), flags=["nsw"]))

        self.loop(goes_on, [ast.Assign([ast.Name(name)], ast.Name(counter)), *body], advance)

    def loop(self, test: Callable[[], Any], body: Sequence[ast.stmt], advance: Callable[[], None]) -> None:
        top, again, after = (self.builder.append_basic_block() for _ in range(3))
        self.go(top, top)
        self.fork(test(), after)
        self.loops.append((again, after))
        self.statements(body)
        self.loops.pop()
        self.go(again, again)
        advance()
        self.go(top, after)

    def operate(self, sign: ast.AST, a: Any, b: Any) -> Any:
        name, fold = _OPERATORS[type(sign)]
        return fold(a, b) if is_constant(a) and is_constant(b) else combine(self.builder, name, a, b)

    def choose(self, test: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if is_constant(test):
            return first() if test else second()
        other, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.fork(test, other)
        arms = [(first(), self.builder.block)]
        self.builder.position_at_end(other)
        arms.append((second(), self.builder.block))
        self.builder.position_at_end(after)
        merged = self.builder.phi(common_type(arms[0][0], arms[1][0]))
        for value, block in arms:
            self.builder.position_at_end(block)
            merged.add_incoming(cast(self.builder, value, merged.type), block)
            self.go(after, after)
        return merged

    def holds(self, node: ast.expr) -> Any:
        value = self.value(node)
        return bool(value) if is_constant(value) else cast(self.builder, value, truth)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.read(name)
            case ast.Tuple(parts):
                return tuple(map(self.value, parts))
            case ast.Attribute(owner, field):
                return getattr(self.value(owner), field)
            case ast.Subscript():
                cell = self.cell(node)
                return widen(self.builder, self.builder.load(cell.at, typ=cell.element))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return self.operate(sign, self.value(left), self.value(right))
            case ast.Compare(left, [sign, next_sign], [middle, right]):
                between = self.value(middle)
                tests = (
                    self.operate(sign, self.value(left), between),
                    self.operate(next_sign, between, self.value(right)),
                )
                return self.operate(ast.BitAnd(), *tests)
            case ast.UnaryOp(ast.USub(), operand):
                return self.operate(ast.Sub(), 0, self.value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.operate(ast.BitXor(), self.value(operand), -1)
            case ast.UnaryOp(ast.Not(), operand):
                return self.operate(ast.BitXor(), self.holds(operand), True)
            case ast.IfExp(test, first, second):
                return self.choose(self.value(test), lambda: self.value(first), lambda: self.value(second))
            case ast.BoolOp(kind, [first, *rest]):
                tail = ast.BoolOp(kind, rest) if len(rest) > 1 else rest[0]
                if isinstance(kind, ast.And):
                    return self.choose(self.holds(first), lambda: self.holds(tail), lambda: False)
                return self.choose(self.holds(first), lambda: True, lambda: self.holds(tail))
            case ast.Call(callee, arguments, []):
                return self.call(self.value(callee), [self.value(argument) for argument in arguments])
        raise SyntaxError(f"a kernel cannot hold {ast.unparse(node)}")

    def call(self, function: Any, arguments: list[Any]) -> Any:
        if isinstance(function, Primitive):
            return function.emit(self.builder, *arguments)
        if function in (min, max):
            return combine(self.builder, function.__name__, *arguments)
        if function in (int, float):
            return cast(self.builder, arguments[0], int64 if function is int else float64)
        return function(*arguments) if isinstance(function, type) else _Call(self.builder, function).run(arguments)
