"""Moves the early returns of one statement in front of it, as type tests.

    return scale(x) * assign_or_return(find(name), "sizing")

becomes the following, in which everything is evaluated in the same order as before:

    left = scale(x)
    result = find(name)
    if type(result) is Error:
        return <result with one more frame and the context>
    return left * result

Under `try` or `with`, and in a generator, it raises the signal in place of that `return`.
"""

import ast

from ._early_return import assign_or_return, return_error
from ._nodes import At, is_plain, leave_if_error
from ._operands import Operand, operands
from ._scope import Scope


def hoisted(statement: ast.stmt, scope: Scope, guarded: bool) -> list[ast.stmt]:
    """Return what replaces `statement`. `guarded` says that it is under `try` or `with`."""
    hoister = _Hoister(statement, scope, guarded)
    parts = operands(statement)
    match statement:
        case ast.AugAssign(target=ast.Name(id=name)) if name in scope.steady:
            parts = [Operand([At(statement).load(name)], 0), Operand(statement, "value")]
    for part in parts:
        hoister.visit(part)
    return hoister.before + hoister.rest


class _Hoister:
    def __init__(self, statement: ast.stmt, scope: Scope, guarded: bool) -> None:
        self.statement, self.scope, self.guarded = statement, scope, guarded
        self.before: list[ast.stmt] = []
        self.rest = [statement]
        # What Python would have evaluated by now, and would be keeping on its stack.
        self.waiting: list[Operand] = []

    def visit(self, operand: Operand) -> None:
        node = operand.get()
        if (
            isinstance(node, ast.Call)
            and (callee := self.scope.early_return(node.func))
            and (options := _options(node)) is not None
            # A handler that retries would find the values that were set aside still in memory.
            and not (self.guarded and not all(map(self.stays, self.waiting)))
        ):
            self.scope.replaced(node.func, callee)
            self.set_aside()
            self.hoist(operand, node, callee, options)
            return
        parts = operands(node)
        for part in parts:
            self.visit(part)
        for part in reversed(parts):  # they have now become one value
            if self.waiting and self.waiting[-1] is part:
                self.waiting.pop()
        self.waiting.append(operand)

    def hoist(
        self, operand: Operand, call: ast.Call, callee: object, options: dict[str, ast.expr]
    ) -> None:
        at, argument = At(call), call.args[0]
        if callee is assign_or_return and not self.guarded:
            # No handler can read the user's variables, so they can stand in for a temporary.
            if (variable := self.variable_set_to(call)) and is_plain(options):
                self.check(self.evaluate(argument, at, variable), at, options)
                # An annotation runs no code, but the names in it belong to the closure.
                self.statement.value = None  # type: ignore[attr-defined]
                self.rest = self.rest if isinstance(self.statement, ast.AnnAssign) else []
                return
            if isinstance(argument, ast.Name) and argument.id in self.scope.steady:
                if options or argument.lineno != at.line:
                    self.before.append(At(argument)(ast.Expr, argument))  # it may be unbound
                self.check(argument.id, at, options)
                operand.set(at.load(argument.id))
                return
        self.check(result := self.evaluate(argument, at), at, options)
        if callee is assign_or_return:
            self.put(result, operand, at)
        elif callee is return_error:  # it is still called, to refuse what is no error
            operand.set(at.call("_@return_error", at.load(result)))
        else:
            refuse = at.call("_@return_if_error", at.load(result))
            is_ok = at.is_(at.load(result), "_@OK")
            operand.set(at(ast.IfExp, is_ok, at(ast.Constant, None), refuse))
            self.waiting.append(operand)

    def put(self, temporary: str, operand: Operand, at: At) -> None:
        """Make `operand` read `temporary`, which must not keep a large value for longer."""
        if not self.is_in_last_step(operand):
            operand.set(at.take(temporary))
            return
        operand.set(at.load(temporary))
        if not isinstance(self.statement, ast.Return):
            self.rest.append(at.delete(temporary))

    def check(self, result: str, at: At, options: dict[str, ast.expr]) -> None:
        # Options run on success too, as arguments do, unless nobody could tell.
        evaluated = []
        for name, value in options.items():
            if not _is_inert(value):
                evaluated.append(self.evaluate(value, at))
                options[name] = at.load(evaluated[-1])
            elif value.lineno != at.line:
                self.before.append(At(value)(ast.Pass))  # for line coverage
        owner = self.scope.owner if self.guarded or self.scope.is_generator else None
        self.scope.raises_signal |= owner is not None
        self.before.append(leave_if_error(at, result, self.scope.site(at.line), options, owner))
        if evaluated:
            self.before.append(at.delete(*evaluated))

    def evaluate(self, value: ast.expr, at: At, name: str | None = None) -> str:
        """Put `value` into a variable now, with any early returns of its own in front."""
        name = name or self.scope.temporary()
        self.before += hoisted(at.assign(name, value), self.scope, self.guarded)
        return name

    def set_aside(self) -> None:
        """Evaluate now all that comes before the early return."""
        for operand in self.waiting:
            at = At(node := operand.get())
            if not self.stays(operand):
                self.before.append(at.assign(name := self.scope.temporary(), node))
                self.put(name, operand, at)
            elif isinstance(node, ast.Name):
                self.before.append(at(ast.Expr, node))  # it may be unbound
        self.waiting.clear()

    def stays(self, operand: Operand) -> bool:
        """Return whether the operand has the same value if it is evaluated later."""
        if isinstance(node := operand.get(), ast.Name):
            return node.id in self.scope.steady
        return isinstance(node, ast.Constant)

    def variable_set_to(self, call: ast.expr) -> str | None:
        match self.statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=value)
            ) if value is call and name in self.scope.steady:
                return name
        return None

    def is_in_last_step(self, operand: Operand) -> bool:
        """Return whether the statement ends as soon as it has used `operand`."""
        statement, node = self.statement, operand.get()
        if self.guarded:  # a handler may run first
            return self.variable_set_to(node) is not None
        if not isinstance(statement, ast.Return | ast.Assign | ast.AugAssign | ast.Expr):
            return False
        if isinstance(last := statement.value, ast.Call | ast.BinOp | ast.Attribute):
            return last is node or any(part.get() is node for part in operands(last))
        return last is node


def _options(call: ast.Call) -> dict[str, ast.expr] | None:
    """Return the context and the code in the order written, or None for an unusual call."""
    if not call.args or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    options = dict(zip(["context"], call.args[1:], strict=False))
    options |= {k.arg: k.value for k in call.keywords if k.arg in ("context", "code")}
    return options if len(options) == len(call.args) + len(call.keywords) - 1 else None


def _is_inert(value: ast.expr) -> bool:
    if isinstance(value, ast.Lambda):
        return not value.args.defaults and not value.args.kw_defaults
    return isinstance(value, ast.Constant)
