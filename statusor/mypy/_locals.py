"""What becomes of the value that a statement binds to a local. In doubt, the answer is "used"."""

from mypy import nodes
from mypy.nodes import AssignmentStmt, Block, NameExpr, Node

from ._syntax import Syntax

_LOOPS = (nodes.ForStmt, nodes.WhileStmt)
_JUMPS = (nodes.ReturnStmt, nodes.RaiseStmt, nodes.BreakStmt, nodes.ContinueStmt)


class Binding:
    def __init__(self, statement: Node, name: NameExpr, syntax: Syntax) -> None:
        self._statement, self._syntax = statement, syntax
        self._mentions = syntax.mentions(name.node)
        self._loops = [
            parent for _, parent in syntax.outwards(statement) if isinstance(parent, _LOOPS)
        ]
        outermost = self._loops[-1] if self._loops else None
        # The reads that can come after the statement.
        self.reads = [
            mention
            for mention in self._mentions
            if self._is_read(mention)
            and (
                syntax.is_after(mention, statement)
                or (outermost and syntax.is_within(mention, outermost))
            )
        ]

    @staticmethod
    def of(statement: Node, name: Node, syntax: Syntax) -> "Binding | None":
        """Return None unless `name` is a local that only its own function can see."""
        if not isinstance(name, NameExpr) or name.kind != nodes.LDEF or name.name.startswith("_"):
            return None
        scope = syntax.scope(name)
        variable = name.node
        if not isinstance(scope, nodes.FuncDef) or not isinstance(variable, nodes.Var):
            return None
        if (scope, name.name) in syntax.nonlocals:
            return None
        if any(syntax.scope(mention) is not scope for mention in syntax.mentions(variable)):
            return None
        if syntax.calls("builtins.locals", scope) or syntax.calls("builtins.vars", scope):
            return None
        return Binding(statement, name, syntax)

    def is_overwritten(self) -> bool:
        """Return whether the next statement that names the local, or the next turn, assigns it."""
        if (found := self._next_mention()) is not None:
            mention, statement = found
            if isinstance(statement, AssignmentStmt) and mention in statement.lvalues:
                return True
        if not self._loops or self._syntax.parent(self._statement) is not self._loops[0].body:
            return False
        reads = set(self.reads)
        return not any(
            node in reads or isinstance(node, nodes.BreakStmt)
            for node in self._syntax.within(self._loops[0])
        )

    def first_read(self) -> NameExpr | None:
        """Return the read that this value reaches with no mention, and so no check, before it."""
        found = self._next_mention()
        return found[0] if found and self._is_read(found[0]) else None

    def _next_mention(self) -> tuple[NameExpr, Node] | None:
        """Return the next mention and its statement, if control surely gets to that statement."""
        syntax = self._syntax
        mention = next((m for m in self._mentions if syntax.is_after(m, self._statement)), None)
        for child, parent in syntax.outwards(self._statement) if mention else ():
            assert mention is not None
            if isinstance(parent, Block):
                for statement in parent.body[parent.body.index(child) + 1 :]:  # type: ignore[arg-type]
                    if syntax.is_within(mention, statement):
                        return mention, statement
                    if isinstance(statement, _JUMPS):
                        return None
            elif isinstance(parent, _LOOPS) and any(
                syntax.is_within(r, parent) for r in self.reads
            ):
                return None
        return None

    def _is_read(self, mention: NameExpr) -> bool:
        parent = self._syntax.parent(mention)
        if isinstance(parent, AssignmentStmt):
            return mention not in parent.lvalues
        if isinstance(parent, nodes.AssignmentExpr):
            return mention is not parent.target
        return not isinstance(parent, nodes.DelStmt)
