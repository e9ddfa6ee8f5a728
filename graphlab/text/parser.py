"""Reads a program from text."""

from __future__ import annotations

from pathlib import Path

from graphlab._support.files import refuse_placeholder, refusing_misfits
from graphlab._support.progress import working
from graphlab.errors import GraphlabError, did_you_mean, reporting
from graphlab.ir.adjacency import Node, Port, collector_paused
from graphlab.ir.dialect import dialect_named
from graphlab.ir.graph import OUTER, Graph, Program, Type, index_of
from graphlab.ir.snapshot import mark_unedited
from graphlab.ir.weights import dtype_name
from graphlab.text.calls import LineReader, Target
from graphlab.text.lexer import END, KEYWORDS, VERSION, Label, ParseError, Tokens
from graphlab.text.printer import GRAPH_KEYS
from graphlab.text.scope import Reads, Scope
from graphlab.text.validate import validated


def parse(text: str, *, origin: str = "") -> Program:
    """The program that a text describes. Raises GraphlabError with line, column and cause.

    Text with no version mark counts as typed by hand: its ops are checked against the op table,
    and types, defaults and declarations are filled in. `origin` names the text in errors.

    >>> parse('''
    ...     input x: float32[N, 2]
    ...     w = const float32[2, 2] [[1, 0], [0, 1]]
    ...     y = Relu(Add(MatMul(x, w), 0.5))
    ... ''')
    <onnx program of 3 ops>
    """
    if not isinstance(text, str):
        raise GraphlabError(f"expected program text, got {type(text).__name__}")
    with collector_paused(), working("parsing"):
        return mark_unedited(_Parser(text.removeprefix("\ufeff"), origin).program())


def load_text(path: Path) -> Program:
    """Open a `.gl` file."""
    try:
        with reporting("read", path):
            text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GraphlabError(f"{path} is not UTF-8 text (at byte {error.start})") from error
    refuse_placeholder(path, text[:64].encode())
    return parse(text, origin=str(path))


class _Parser:
    def __init__(self, text: str, origin: str) -> None:
        # A newer version may have tokens that this one lacks, so its mark is read first.
        first_line = text.lstrip().partition("\n")[0]
        if first_line.startswith("graphlab "):
            self._header(Tokens(text[: text.index(first_line) + len(first_line)], origin))
        self.tokens = Tokens(text, origin)
        self.dialect, self.typed = self._header(self.tokens)
        self.syntax = dialect_named(self.dialect).syntax
        self.line = LineReader(self.tokens, self.typed)
        self.places: dict[Node, int] = {}  # the token at which each op was written

    @staticmethod
    def _header(tokens: Tokens) -> tuple[str, bool]:
        word = tokens.peek(1)
        if word not in ("graphlab", "dialect") or tokens.peek(2) in ("=", ":", ","):
            return "onnx", True
        tokens.at += 2
        if word == "graphlab":
            version = tokens.peek()
            if not version.isdecimal() or not int(version[:18]) > 0:
                raise tokens.unexpected("the version of the text form")
            if int(version[:18]) > VERSION:
                cause = f"this is version {version[:18]} of the text form, and graphlab reads"
                raise tokens.error(f"{cause} up to version {VERSION}: upgrade graphlab")
            tokens.take()
        name = tokens.name("a dialect")
        try:
            dialect_named(name)
        except GraphlabError as error:
            raise tokens.error(str(error), tokens.at - 1) from error
        return name, word == "dialect"

    def program(self) -> Program:
        tokens = self.tokens
        self._read_section_below()
        if tokens.indentation() < 0:
            raise tokens.error("the text holds no program")
        graph = self._block(Scope(self.dialect, self.typed), -1)
        return validated(graph, self.typed, self.places, tokens)

    def _read_section_below(self) -> None:
        tokens, items = self.tokens, self.tokens.items
        start = tokens.at
        marks = (n for n, token in enumerate(items) if token[0] in "@$")
        if (first := next((n for n in marks if items[n - 1][0] == "\n"), None)) is None:
            return
        tokens.at = first - 1
        while tokens.indentation() >= 0:
            tokens.take()
            name = tokens.peek()
            if name[0] not in "@$" or len(name) == 1:
                raise tokens.unexpected("@1 or $1, as the program ends where these begin")
            if name in self.line.kept:
                raise tokens.error(f"{name} is defined twice")
            tokens.take()
            tokens.expect("=")
            self.line.kept[name] = self.line.value()
        items[first : first + 3] = [END] * 3
        tokens.at = start

    def _block(self, scope: Scope, header_indentation: int) -> Program:
        """Read the lines that are indented further than the block's header."""
        tokens = self.tokens
        start = tokens.at
        while (indentation := tokens.indentation()) > header_indentation:
            tokens.take()
            at = tokens.at
            try:
                self._statement(scope, indentation)
            except ParseError:
                raise
            except GraphlabError as error:
                raise tokens.error(str(error), at) from error
        if tokens.at == start:
            raise tokens.error("the lines of this block must follow, indented further")
        if scope.outputs is None and not self.typed:
            raise tokens.error("an 'output' line must end this block; is the text cut short?")
        return scope.finish()

    def _statement(self, scope: Scope, indentation: int) -> None:
        tokens = self.tokens
        word = tokens.peek()
        if word not in KEYWORDS or tokens.peek(1) in ("=", ":", ",", "("):
            if tokens.at_label() and (tokens.at_label(1) or tokens.peek(1)[0].isdecimal()):
                hint = did_you_mean(word[:40], KEYWORDS)
                raise tokens.error(f"no line starts with {word[:40]!r}{hint}")
            self._assignment(scope, indentation)
            return
        tokens.take()
        if word == "set":
            self._setting(scope)
        elif word == "function":
            self._function(scope, indentation)
        elif word == "output":
            scope.outputs = (scope.outputs or []) + self._listed(scope)
        elif word == "state":
            scope.state += self._listed(scope)
        elif word in ("input", "var", "outer"):
            for _ in tokens.commas():
                self._declaration(scope, word)
        else:
            raise tokens.error(f"{word!r} belongs on the first line", tokens.at - 1)

    def _setting(self, scope: Scope) -> None:
        key = self.tokens.name()
        self.tokens.expect("=")
        value = self.line.value()
        if key in GRAPH_KEYS:
            raise GraphlabError(f"{key!r} cannot be set")
        key, value = self.syntax.setting(key, value)
        if key == "meta" and not isinstance(value, dict):
            raise GraphlabError("meta is a mapping, such as {key: 1}")
        if self.typed and scope.named_results:
            raise GraphlabError("a 'set' line goes above the ops")
        scope.build.graph.graph[key] = value

    def _function(self, scope: Scope, indentation: int) -> None:
        tokens = self.tokens
        name = tokens.name("the function's op type")
        tokens.expect(":")
        functions = scope.block.info.setdefault("functions", {})
        if scope.build.depth or name in functions:
            raise GraphlabError(f"{name!r} must be defined once, and outside all blocks")
        functions[name] = self._block(Scope(self.dialect, self.typed, scope), indentation)

    def _listed(self, scope: Scope) -> list[Node]:
        items = () if self.tokens.at_line_end() else self.tokens.commas()
        return [self.line.named_value(scope) for _ in items]

    def _declaration(self, scope: Scope, word: str) -> None:
        tokens = self.tokens
        label, stated = self.line.target()
        if word == "outer":
            var = scope.define(label, stated, outer=self._outer_port(scope, label))
        elif word == "var":
            var = scope.define(label, stated, **({"ambient": True} if self.typed else {}))
        elif tokens.accept("="):
            var = self._weight(scope, label, stated, "initial")
        elif stated is None and label in scope.labels:
            var = scope.labels[label]
        else:
            var = scope.define(label, stated)
        if word == "input":
            scope.inputs.append(var)
        self.line.value_details(scope.build.nodes[var])

    def _outer_port(self, scope: Scope, label: Label) -> int:
        if scope.parent is None:
            raise GraphlabError("only a block of an op can read a value outside")
        if not self.tokens.accept("="):
            return scope.reads.port_of(scope.parent.find(label))
        index = self.line.value()
        if type(index) is not int or index not in scope.reads.values:
            raise GraphlabError("this is not a position in the op's reads(...)")
        return index

    def _weight(self, scope: Scope, label: Label, stated: Type | None, role: str) -> Node:
        self.line.seed_name = label[0]
        array = self.line.array()
        own = Type(dtype_name(array.dtype), array.shape)
        return scope.define(label, stated or own, **{role: array})

    def _assignment(self, scope: Scope, indentation: int) -> None:
        tokens = self.tokens
        targets = self.line.targets()
        if tokens.peek() in ("const", "param") and tokens.peek(1) != "(":
            role = "value" if tokens.take() == "const" else "initial"
            if list(targets) != [0]:
                raise GraphlabError("a weight has one name")
            var = self._weight(scope, *targets[0], role)
            self.line.value_details(scope.build.nodes[var])
        else:
            self._op(scope, targets, indentation)

    def _op(self, scope: Scope, targets: dict[Port, Target], indentation: int) -> None:
        tokens, line = self.tokens, self.line
        at = tokens.at
        hint = line.seed_name = next(iter(targets.values()))[0][0] if targets else "in"
        call, slots, stated_attrs = line.call(scope)
        if len(targets) > 1 and all(type(key) is int for key in targets):
            call.results = max(map(index_of, targets)) + 1
        try:
            with refusing_misfits(call.type):
                signature, inputs, attrs = scope.arrange(call, hint)
            ports = [signature.output_port(key) for key in targets]
        except GraphlabError as error:
            raise tokens.error(str(error), at) from error
        inputs |= slots
        attrs = line.in_written_order(attrs, stated_attrs)
        read = line.row("(", lambda: line.named_value(scope)) if tokens.accept("reads") else []
        reads = Reads(read)
        written = line.row("(", line.target) if tokens.accept("writes") else []
        writes = {(OUTER, n): target for n, target in enumerate(written) if target}
        more: dict[str, object] = {}
        if tokens.accept("as"):
            more["name"] = tokens.name("the op's name")
        mark = line.mark()
        if blocks := self._blocks(scope, reads, indentation):
            more["blocks"] = blocks
        inputs |= {(OUTER, index): var for index, var in reads.values.items()}
        if not writes:
            for index, label in enumerate(reads.overwritten):
                writes[OUTER, index] = label, scope.block.declared_type(scope.find(label))
        made: dict[Label, Node] = {}
        outputs = {}
        for port, (label, stated) in (*zip(ports, targets.values()), *writes.items()):
            if label not in made or not (signature.by_slot or not self.typed):
                made[label] = scope.result(label, stated)
            outputs[port] = made[label]
        if self.typed and targets:
            scope.add_spare_results(signature, outputs, hint)
        op_type = signature.type if self.typed else call.type
        op = scope.build.op(op_type, attrs, inputs.items(), outputs.items(), **more)
        if mark:
            line.op_details(mark, scope, op, inputs, outputs)
        self.places[op] = at

    def _blocks(self, scope: Scope, reads: Reads, own: int) -> dict[str, Graph]:
        tokens = self.tokens
        blocks: dict[str, Graph] = {}
        while (indentation := tokens.indentation()) > own and self._at_block_header():
            tokens.take()
            name = tokens.name("the block's name")
            if name in blocks:
                raise tokens.error(f"the op has two blocks named {name!r}", tokens.at - 1)
            tokens.expect(":")
            blocks[name] = self._block(Scope(self.dialect, self.typed, scope, reads), indentation)
        if self._at_block_header() and indentation == own:
            raise tokens.error("a block's name is indented further than its op", tokens.at + 1)
        return blocks

    def _at_block_header(self) -> bool:
        return self.tokens.peek(2) == ":" and self.tokens.peek(3)[0] == "\n"
