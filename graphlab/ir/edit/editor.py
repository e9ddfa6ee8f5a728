"""The one way to change a program. Rules and hand-written passes both go through it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.edit.literals import checked_attrs
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.edit.replace import Replacer
from graphlab.ir.values import Op, Value

if TYPE_CHECKING:
    from graphlab.rewrite.rule import Rule


class Outcome:
    """Whether a step went through. It is true unless `declined` says why not."""

    def __init__(self) -> None:
        self.declined: Decline | None = None

    def __bool__(self) -> bool:
        return self.declined is None


def _node(handle: Op | Value | Node) -> Node:
    return handle.node if isinstance(handle, Op | Value) else handle


class Editor(Recorder):
    """Edits one block. Each edit keeps the program valid or is declined, and is recorded.

    Edits inside `with edit.step(name):` make one step, all or nothing. An edit outside is a
    step of its own, named after the pass. Ops and values may be given as handles or node ids.
    """

    _table_key: object = None

    @cached_property
    def replacer(self) -> Replacer:
        return Replacer(self)

    def follow_op_table(self) -> None:
        """Forget what is known of op types, here and further in, if their versions have changed."""
        key = self.dialect.table_key(self)
        if key != self._table_key:
            self._table_key = key
            self._signatures.clear()
            self.replacer.forget_op_types()
            self.on_rollback(self.follow_op_table)
        for block in self.opened():
            block.follow_op_table()

    def find(self, *types: str) -> Iterator[Op]:
        """The ops of these types, or all, in program order. Ops removed meanwhile are left out."""
        return (Op(self, op) for op in self.ops(*types) if op in self.nodes)

    def note(self, message: str) -> None:
        """Tell the user something, such as why work was skipped. It ends up in `trace.notes`."""
        self.journal.notes[f"{self.journal.pass_name}: {message}"] = None

    @contextmanager
    def step(self, name: str | None = None, *, raw: bool = False) -> Iterator[Outcome]:
        """Group edits into one step. A Decline inside takes them all back and goes no further.

        A `raw` step is made of primitives, so it needs no dependency indexes and drops them.
        """
        journal, outcome = self.journal, Outcome()
        if raw:
            self.replacer.invalidate_dependencies()
        if journal.open_steps:
            yield outcome
            return
        if not raw:
            self.replacer.dependencies()
        start = len(journal.entries)
        journal.open_steps += 1
        try:
            yield outcome
            self._review(start, raw)
        except Decline as declined:
            self.decline(name or journal.pass_name, start, declined)
            outcome.declined = declined
        except BaseException:
            journal.rollback(start)
            raise
        else:
            self.commit(name or journal.pass_name, start)
        finally:
            journal.open_steps -= 1

    def _review(self, start: int, raw: bool) -> None:
        """Review a step in this block, and in any other that it changed."""
        journal = self.journal
        others = {id(entry[1]) for entry in journal.entries[start:]} - {id(self.graph)}
        blocks: list[Editor] = [self.root] if others else []
        for block in blocks:  # grows while it is walked
            blocks += block.opened()
        if len(journal.entries) > start:
            for block in [self] + [block for block in blocks if id(block.graph) in others]:
                block.replacer.review.finish(start, journal.guarded, raw)

    def commit(self, name: str, start: int, rule: Rule | None = None) -> None:
        """Close the step that began at journal entry `start`."""
        journal = self.journal
        end = len(journal.entries)
        if end > start:
            journal.steps.append((name, journal.pass_name, start, end, self.graph, rule))
        if journal.on_rollback:
            journal.on_rollback.clear()

    def decline(self, name: str, start: int, declined: Decline) -> None:
        """Take back the step that began at journal entry `start`."""
        self.journal.rollback(start)
        if declined.reason in ("no_weights", "no_runtime", "opset"):
            self.note(f"skipped {name}, because {declined}")

    def replace(self, changes: Mapping[Any, object], *, drop: Iterable[Op | Node] = ()) -> Outcome:
        """Let a value, an `op.X(...)` term or an array stand for each old value.

        What that leaves unused goes. Ops with effects stay, unless they made an old value or are
        listed in `drop`.
        """
        with self.step() as outcome:
            olds = [_node(old.out() if isinstance(old, Op) else old) for old in changes]
            matched = {*map(_node, drop), *(op for old in olds for op in self.pred[old])}
            if olds:
                self.replacer.replace_all_uses(olds, list(changes.values()), matched)
        return outcome

    def set_input(self, op: Op | Node, key: Port, new: object) -> Outcome:
        """Give one op another input, by slot name, position or port. Other readers keep theirs."""
        with self.step() as outcome, self._edit(_node(op)) as replacer:
            node = _node(op)
            port = self.signature(self.nodes[node]["op"]).input_port(key)
            old = self.inputs(node).get(port)
            if old in self.protected and not self.is_pure(node):
                raise Decline(f"{self.describe(node)} hands out an output", "output", node)
            if old is not None:
                replacer.hint = self.nodes[old]["name"]
            var = replacer.value_of(new)
            if old is None:
                self.link(var, node, port)
                replacer.rewired.append((var, node))
            elif var != old:
                replacer.rewire(node, port, old, var)
                replacer.release(old)
        return outcome

    def set_attrs(self, op: Op | Node, **attrs: object) -> Outcome:
        """Change attributes of an op whose results stay what they were. None removes one."""
        with self.step() as outcome:
            node = _node(op)
            signature = self.signature(self.nodes[node]["op"])
            for name in [name for name in attrs if name in signature.operand_attrs]:
                self.set_input(node, name, self.dialect.operand(signature, name, attrs.pop(name)))
            if attrs:
                kept = {k: v for k, v in self.nodes[node]["attrs"].items() if k not in attrs}
                changed = kept | checked_attrs(signature, attrs)
                self.set_data(node, self.nodes[node] | {"attrs": changed})
        return outcome

    def remove(self, op: Op | Node) -> Outcome:
        """Remove an op whose results are unused, and whatever only it kept alive."""
        with self.step() as outcome, self._edit(_node(op)) as replacer:
            node = _node(op)
            if set(self.succ[node]) & set(self.info.get("inputs", ())):
                raise Decline(f"{self.describe(node)} makes an input", "output", node)
            if set(self.pred[node]) & self.protected and not self.is_pure(node):
                raise Decline(f"{self.describe(node)} hands out an output", "output", node)
            replacer.sweep([node], (node,))
            if node in self.nodes:
                raise Decline(f"a result of {self.describe(node)} is in use", "read_outside", node)
        return outcome

    @contextmanager
    def _edit(self, op: Node) -> Iterator[Replacer]:
        """Frame an edit next to `op`, and update its dependencies and types."""
        if op not in self.nodes:
            raise GraphlabError(f"op #{op} is not in this block, or no longer")
        replacer, mark = self.replacer, len(self.journal.entries)
        dependencies = replacer.dependencies()
        replacer.begin((), self.nodes[op].get("order", 0), "value")
        replacer.origin = op, self.nodes[op]
        yield replacer
        dependencies.update(mark, replacer.built.values(), replacer.rewired, [op])
        replacer.type_fresh_values()
