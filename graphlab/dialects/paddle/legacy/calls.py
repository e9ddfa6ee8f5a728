"""In the legacy format a part becomes an `ngraph_engine` op that holds a serialized block."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import sha256

from graphlab._support.strings import bytes_of
from graphlab.dialects.paddle.effects import ENDS
from graphlab.dialects.paddle.files.proto import PlainOp, decode_op, encode_op, parse
from graphlab.dialects.paddle.files.schema import BlockDesc, Message, ProgramDesc
from graphlab.dialects.paddle.legacy.output_scales import is_output_scale
from graphlab.dialects.paddle.legacy.read import read_program
from graphlab.dialects.paddle.legacy.scopes import names_read, names_written
from graphlab.dialects.paddle.legacy.write import VERSION, encode_program
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Program, op_counts, slot_of
from graphlab.ir.hooks.calls import Body, CallHooks, Engine, Part
from graphlab.passes.partition.bodies import body_of


class LegacyCalls(CallHooks):
    """The engine op of Paddle's nGraph bridge."""

    engine_op = "ngraph_engine"

    def engine(self, edit: Editor, part: Part) -> Engine:
        """The engine op. Its key is a digest of its block."""
        graph = body_of(edit, part, typed=True)
        by_name = {}
        for inner, outer in zip(graph.graph["inputs"], part.inputs):
            data, stated = graph.nodes[inner], edit.nodes[outer]
            is_weight = "value" in stated or "initial" in stated
            meta = stated.get("meta", {}) | ({"persistable": True} if is_weight else {})
            data["ambient"], data["meta"] = True, meta
            by_name[data["name"]] = outer
        graph.graph.update(inputs=(), outputs=())
        desc = parse(ProgramDesc, encode_program(graph).program).blocks[0]
        stored = desc.SerializeToString()
        attrs = {
            "interval": [0, len(desc.ops)],
            "graph": stored,
            "engine_key": str(int.from_bytes(sha256(stored).digest()[:8])),
            "op_role": 0,
        }
        inputs = dict.fromkeys([*(by_name[name] for name in _first_reads(desc)), *part.inputs])
        engine: NodeData = {"op": self.engine_op, "attrs": attrs}
        return Engine(engine, _slot("Xs", inputs), _slot("Ys", part.outputs))

    def body(self, edit: Editor, op: Node) -> Body:
        """The engine's block, with each of its names tied to the value in `Xs` or `Ys`."""
        stored = edit.nodes[op]["attrs"].get("graph")
        if not isinstance(stored, str | bytes):
            raise Decline("it holds no block")
        given = [var for port, var in sorted(edit.inputs(op).items()) if slot_of(port) == "Xs"]
        try:
            desc = parse(BlockDesc, bytes_of(stored))
            names = _input_names(desc, [edit.nodes[var]["name"] for var in given])
            graph, inputs = _read_block(desc, names)
        except GraphlabError as error:
            raise Decline(f"its block cannot be read: {error}") from error
        made = sorted((d.get("version", 0), n) for n, d in graph.nodes.items() if graph.pred[n])
        real = ((graph.nodes[var], var) for _, var in made)
        last = {d["name"]: var for d, var in real if d["kind"] == "var" and not d.get("phantom")}
        results = ((port, edit.nodes[var]["name"]) for port, var in edit.outputs(op).items())
        outputs = {port: last[name] for port, name in results if name in last}
        by_name = dict(zip(names, given))
        return Body(Block(graph), outputs, {var: by_name[name] for name, var in inputs.items()})

    def can_hold(self, block: Block, op: Node) -> bool:
        """One block has no room for another, and the inputs and outputs belong to the program."""
        data = block.nodes[op]
        if is_output_scale(block, op):
            return False
        return "blocks" not in data and data["op"] not in (*ENDS, self.engine_op)

    def keeps_all_results(self, root: Block) -> bool:
        """So it is in training: with gradient ops, or no outputs that say what is wanted."""
        is_training = any(op_type.endswith("_grad") for op_type in op_counts(root.graph))
        return is_training or not root.info.get("outputs")


def _slot(name: str, values: Iterable[Node]) -> dict[Port, Node]:
    return {(name, index): var for index, var in enumerate(values)}


def _first_reads(desc: Message) -> list[str]:
    """The names that a block reads before it writes them."""
    read: dict[str, None] = {}
    written: set[str] = set()
    for op in (decode_op(stated, look_for_unknown=False) for stated in desc.ops):
        read.update({name: None for name in names_read(op) if name not in written})
        written.update(names_written(op))
    return list(read)


def _input_names(desc: Message, listed: list[str]) -> list[str]:
    """What the block calls each value of `Xs`. A later pass may have fed it other values."""
    read = _first_reads(desc)
    if set(read) <= set(listed):
        return listed
    if len(read) > len(listed):
        raise GraphlabError(f"it reads {len(read)} values, and Xs lists {len(listed)}")
    return read + listed[len(read) :]


def _read_block(desc: Message, inputs: list[str]) -> tuple[Program, dict[str, Node]]:
    # An op in front writes the inputs, so that the reader knows that they hold values.
    program = ProgramDesc()
    program.version.version = VERSION
    block = program.blocks.add(idx=0, parent_idx=-1, vars=desc.vars)
    encode_op(PlainOp("split", outputs={"Out": list(dict.fromkeys(inputs))}), block.ops.add())
    block.ops.extend(desc.ops)
    graph = read_program(program.SerializeToString(), lambda _: {})
    front = Block(graph).ops()[0]
    values = {graph.nodes[var]["name"]: var for var in Block(graph).results(front)}
    graph.remove_node(front)
    return graph, values
