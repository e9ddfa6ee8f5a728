"""Runs programs in onnxruntime, which is slow to import and so is imported at the first run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakValueDictionary, finalize
from zlib import crc32

import numpy as np
import onnx

from graphlab._support.forking import CAN_FORK, forked
from graphlab.dialects.onnx.dtypes import SCHEMA_DTYPES
from graphlab.dialects.onnx.files.store import draft_to_run
from graphlab.dialects.onnx.kernels import refusal, refusals
from graphlab.dialects.onnx.ops import ELEMENTWISE, MOVING
from graphlab.dialects.onnx.schemas import RANDOM, opset
from graphlab.dialects.onnx.sessions import open_session, session_options
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, collector_paused, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, all_graphs, all_nodes, copy_block
from graphlab.ir.hooks.runtime import Runner, Runtime
from graphlab.ir.hooks.timing import Settings, Timer
from graphlab.ir.weights import MissingWeight, Tensor, Weight, dtype_name, is_array

if TYPE_CHECKING:
    import onnxruntime as ort

_INDEXING = {"Gather", "GatherElements", "ScatterElements", "Scatter"}
_LOSSES = {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}
_SIZING = {
    "ConstantOfShape": (0,),
    "Loop": (0,),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Col2Im", "DFT", "Expand", "OneHot"), (1,)),
    **dict.fromkeys(("Pad", "Tile", "Upsample"), (1,)),
}
_FED_DTYPES = {"float64", "float32", "float16", "int8", "uint8"}
# Other kernels may end the process when they get an empty tensor.
_STURDY = {*ELEMENTWISE, *MOVING, "Constant"} - {"Pad", "Tile", "PRelu"}
_FEW_NODES = 100
_NOT_IN_NUMPY = re.compile(r"bfloat16|float[48].*|u?int[24]")
_STORED: tuple[Literal["value", "initial"], ...] = ("value", "initial")
_BULKY = 1 << 14  # elements
_SETTING = 8  # at most so many floats may decide a size, as the scales of a Resize do
_survived: set[bytes] = set()  # see `_risk`
_IN_MEMORY = 256 << 20  # more weights than this go through a temporary data file
# Seconds for one run, above and below that size. A wrong rewrite can make a loop endless.
TIME_LIMIT, SMALL_TIME_LIMIT = 600.0, 60.0


class OnnxRuntime(Runtime):
    """onnxruntime on the CPU."""

    takes_empty_inputs = CAN_FORK

    def run(self, graph: Graph, inputs: Mapping[str, object]) -> list[Any]:
        return self.prepare(graph)(inputs)

    def prepare(self, graph: Graph) -> Runner:
        return _Prepared(graph)

    def sizing_operands(self, block: Block, op: Node) -> list[Node]:
        ports = _SIZING.get(block.nodes[op]["op"])
        return [var for port, var in block.inputs(op).items() if port in ports] if ports else []

    def reads_elements(self, block: Block, op: Node) -> bool:
        return block.nodes[op]["op"] not in ("Shape", "Size")

    def timer(self, graph: Graph, inputs: Mapping[str, object], settings: Settings) -> Timer:
        from graphlab.dialects.onnx.profiling.timer import OnnxTimer  # loads onnxruntime

        return OnnxTimer(graph, inputs, settings)

    def index_limit(self, block: Block, op: Node, var: Node) -> int | None:
        op_type, inputs = block.nodes[op]["op"], block.inputs(op)
        shape = block.declared_type(inputs[0]).shape if 0 in inputs else None
        if inputs.get(1) != var or not shape:
            return None
        if op_type in _INDEXING:
            axis = block.nodes[op]["attrs"].get("axis", 0)
            sizes = shape[axis:][:1] if type(axis) is int else ()
        elif op_type in ("GatherND", "ScatterND"):
            sizes = shape
        elif op_type in _LOSSES:
            sizes = shape[1:2]
        else:
            return None
        return min((size for size in sizes if type(size) is int), default=None)

    def can_fetch(self, block: Block, var: Node) -> bool:
        return not _NOT_IN_NUMPY.fullmatch(block.declared_type(var).dtype or "")

    def condition(self, block: Block, op: Node, name: str) -> tuple[Node, bool] | None:
        is_branch = block.nodes[op]["op"] == "If"
        return (block.inputs(op)[0], name == "then_branch") if is_branch else None

    def block_inputs(
        self, block: Block, op: Node, child: Block, value: Callable[[Node], Any]
    ) -> list[object]:
        data, operands = block.nodes[op], block.inputs(op)
        first = {"Loop": 2, "Scan": 0}.get(data["op"])
        if first is None or opset(block) < 9:
            return []
        count = len(child.info["inputs"])
        values = [value(operands[port]) for port in range(first, count) if port in operands]
        if data["op"] == "Loop":
            shapes = [child.declared_type(var).shape or () for var in child.info["inputs"][:2]]
            ranks = [(1,) * len(shape) for shape in shapes]
            return [np.zeros(ranks[0], np.int64), np.ones(ranks[1], bool), *values]
        scanned = data["attrs"]["num_scan_inputs"]
        axes = data["attrs"].get("scan_input_axes", [0] * scanned)
        slices = zip(values[-scanned:], axes)
        firsts = [np.asarray(x.take(0, axis)) if x.size else None for x, axis in slices]
        return [*values[:-scanned], *firsts]

    def make_runnable(self, program: Graph, twins: Mapping[Node, Hashable]) -> Graph:
        has_seeded_dropout = opset(Block(program)) >= 12
        for graph in all_graphs(program):
            for node, data in tables(graph)[0].items():
                op_type = data.get("op")
                if op_type in RANDOM or (op_type == "Dropout" and has_seeded_dropout):
                    seed = crc32(repr(twins.get(node, node)).encode()) % (1 << 24)
                    data["attrs"].setdefault("seed", seed if op_type == "Dropout" else float(seed))
        return program

    def drop_declared_shapes(self, program: Graph) -> None:
        nodes, pred, _ = tables(program)
        for var in {
            *program.graph["outputs"],
            *(n for n in nodes if nodes[n].get("shape") is not None),
        }:
            if pred[var] and "declared" not in (data := nodes[var]).get("meta", ()):
                # Or the writer would prove each shape, and infer one for each output.
                data["shape"], data["meta"] = None, {"declared": b""}

    def check(self, graph: Graph) -> None:
        if why := why_invalid(_without_bulk(graph)):
            raise GraphlabError(f"the ONNX checker: {why}")

    def open_in_runtime(self, graph: Graph) -> None:
        model = _without_bulk(graph)
        with refusals():
            _session(model, optimizes=True)


def _without_bulk(graph: Graph) -> bytes:
    """The model's file, with its large and its missing weights as inputs: their types suffice."""
    light = copy_block(graph)
    inputs = dict.fromkeys(light.graph.get("inputs", ()))
    for var, data in light.nodes.items():
        for key in _STORED:
            value = data.get(key)
            if is_array(value) and (isinstance(value, MissingWeight) or value.size > _BULKY):
                del data[key]
                data["dtype"], data["shape"] = dtype_name(value.dtype), value.shape
                inputs[var] = None
    light.graph["inputs"] = tuple(inputs)
    return bytes(to_proto(light).SerializeToString())


def why_invalid(model: bytes | Path) -> str | None:
    """Why ONNX's checker refuses a model, or None."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception as error:  # its errors share no narrower base class
        return " ".join(str(error).split())
    return None


def why_unloadable(path: Path, fused: Path | None = None) -> str | None:
    """Why onnxruntime refuses a model, or None. No op is run and no weight is prepared.

    To `fused` it writes the model as it runs it once it has fused ops.
    """
    try:
        _session(path, prepacks=False, fused=fused)
    except Exception as error:  # its errors share no narrower base class
        return " ".join(str(error).replace(str(path), "memory").split())
    return None


def _session(
    model: bytes | Path, prepacks: bool = True, optimizes: bool = False, fused: Path | None = None
) -> ort.InferenceSession:
    import onnxruntime as ort

    options = session_options(optimizes, threads=1)  # a pool costs more than most of these runs
    options.enable_cpu_mem_arena = False  # or each result would keep the memory of its whole run
    options.enable_mem_pattern = False
    if fused is not None:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(fused)
    if not prepacks:
        options.add_session_config_entry("session.disable_prepacking", "1")
    return open_session(model, options)


class _Loaded:
    """A weight's elements, read once for all the sessions that are open."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight  # so that its id stays its own
        self.array = np.asarray(weight, order="C")
        _loaded[id(weight)] = self


_loaded: WeakValueDictionary[int, _Loaded] = WeakValueDictionary()


class _Prepared:
    """A session. Large weights are fed like inputs, so that it holds no copy of them."""

    def __init__(self, graph: Graph) -> None:
        with collector_paused():
            graph, self.loaded = _with_weights_fed(graph)
        self.weights = {name: weight.array for name, weight in self.loaded.items()}
        draft = draft_to_run(graph)
        bulk = draft.bulk + sum(weight.nbytes for weight in self.weights.values())
        self.limit = SMALL_TIME_LIMIT if bulk <= _IN_MEMORY else TIME_LIMIT
        ops = [data.get("op") for data in all_nodes(graph)]
        self.is_brief = len(ops) <= _FEW_NODES and "Loop" not in ops
        self.graph = graph if self.is_brief and len(ops) == len(graph) else None  # if it is flat
        self.is_frail = not _STURDY.issuperset(filter(None, ops))
        self.draws = any(op in RANDOM or op == "Dropout" for op in ops)
        self.model: bytes | Path
        if draft.bulk <= _IN_MEMORY:
            draft.embed_up_to(float("inf"))
            self.model = draft.serialized()
        else:
            folder = Path(mkdtemp())
            finalize(self, rmtree, folder, ignore_errors=True)  # the session maps the file
            self.model = draft.write_into(folder)
        self.session: ort.InferenceSession | None = self._open()

    def _open(self) -> ort.InferenceSession:
        with refusals():
            return _session(self.model)

    def __call__(self, inputs: Mapping[str, object]) -> list[Any]:
        import onnxruntime as ort

        options = ort.RunOptions()
        options.log_severity_level = 4
        feeds = {n: np.asarray(x) if isinstance(x, np.generic) else x for n, x in inputs.items()}
        session = self.session or self._open()
        # Each run must start its random numbers from their seeds: a child leaves them as they are.
        is_risky = self.is_frail and _is_degenerate(session, feeds)
        feeds = self.weights | feeds
        risk = _risk(self.graph, feeds) if is_risky and self.graph is not None else None
        is_apart = CAN_FORK and (
            (self.draws and not self.is_brief) or (is_risky and risk not in _survived)
        )
        if self.draws and not is_apart:
            self.session = None
        run = partial(session.run, None, feeds, options)
        try:
            if is_apart:
                results = forked(run, self.limit)
                _survived.update([risk] if risk else ())
            elif self.is_brief:
                results = run()
            else:  # in a thread, so that the time limit and Ctrl-C can end it
                with ThreadPoolExecutor(1) as pool:
                    try:
                        results = pool.submit(run).result(self.limit)
                    finally:
                        options.terminate = True
        except TimeoutError as error:
            message = f"onnxruntime needed more than {self.limit:g} s for one run"
            raise GraphlabError(message) from error
        except Exception as error:  # its errors share no narrower base class
            raise refusal(error.with_traceback(None)) from None
        stated = (SCHEMA_DTYPES.get(output.type, "") for output in session.get_outputs())
        # It hands over 8-bit floats as their bytes.
        return [x.view(t) if t.startswith("float8") else x for x, t in zip(results, stated)]


def _is_degenerate(session: ort.InferenceSession, feeds: Mapping[str, object]) -> bool:
    """Whether an op may meet an empty tensor: a size is 0, or 1 where a window may slide."""
    for declared in session.get_inputs():
        sizes = getattr(feeds.get(declared.name), "shape", ())
        is_free = [type(size) is not int for size in declared.shape] or [True] * len(sizes)
        if 0 in sizes or (True, 1) in list(zip(is_free, sizes))[1:]:
            return True
    return False


def _risk(graph: Graph, feeds: Mapping[str, object]) -> bytes | None:
    """Equal for runs in which the same kernels meet the same sizes; None if an input is empty.

    A fork costs as much as the process is large, and a model's layers would each need one.
    """
    nodes, pred, _ = tables(graph)
    numbers = {node: number for number, node in enumerate(nodes)}
    parts: list[object] = [graph.graph.get("opsets")]
    for node, data in nodes.items():
        value = data.get("value", feeds.get(data.get("name") or ""))
        if value is not None and not (isinstance(value, np.ndarray | Weight) and value.size):
            return None
        is_setting = value is not None and value.size <= (
            _SETTING if value.dtype.kind == "f" else _BULKY
        )
        held = np.asarray(value).tobytes() if is_setting else None
        reads = [(numbers[other], *ports) for other, ports in pred[node].items()]
        kind = None if value is None else (value.dtype, value.shape, held)
        parts.append((data.get("op"), data.get("attrs"), data.get("dtype"), kind, reads))
    return sha256(repr(parts).encode()).digest()


def _with_weights_fed(graph: Graph) -> tuple[Graph, dict[str, _Loaded]]:
    """The program with its large constants as inputs, and their elements by name."""
    nodes, _, succ = tables(graph)
    large = [
        var
        for var, data in nodes.items()
        if is_array(value := data.get("value"))
        and value.size > _BULKY
        and value.dtype.name in _FED_DTYPES
        and not isinstance(value, MissingWeight)
        and succ[var]
    ]
    if not large:
        return graph, {}
    light, weights = copy_block(graph), {}
    names = Counter(d["name"] for d in nodes.values() if d["kind"] == "var")
    for var in (large := [var for var in large if names[nodes[var]["name"]] == 1]):
        data = light.nodes[var]
        value = data.pop("value")
        weights[data["name"]] = _loaded.get(id(value)) or _Loaded(value)
        data["dtype"], data["shape"] = value.dtype.name, value.shape
        data.pop("meta", None)
    light.graph["inputs"] = (*light.graph.get("inputs", ()), *large)
    return light, weights
