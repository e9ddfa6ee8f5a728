"""Runs passes inside `torch.compile`. Torch is imported only once it calls them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Self

from graphlab.ir.snapshot import mark_unedited
from graphlab.rewrite.api import apply
from graphlab.rewrite.registry import PassLike
from graphlab.rewrite.trace import Trace

if TYPE_CHECKING:
    from torch import fx


def torch_backend(*passes: PassLike) -> Backend:
    """A `backend=` for `torch.compile` that runs passes, by default `optimize`, then eager torch.

    They see the forward and the backward graphs of AOT autograd. `.traces` has one for each graph.

    >>> torch_backend("cse", "dce").traces
    []
    """
    return Backend(passes)


def inductor_pass(*passes: PassLike) -> InductorPass:
    """Passes, by default `optimize`, for inductor's `post_grad_custom_pre_pass` or `..._post_pass`.

    `.traces` has one for each graph. Inductor caches no graph that it ran on, so a changed rule
    never gets an old result.

    >>> inductor_pass("cse").traces
    []
    """
    return InductorPass(passes)


class _Rewriter:
    def __init__(self, passes: Sequence[PassLike]) -> None:
        self.passes = passes or ["optimize"]
        self.traces: list[Trace] = []

    def __deepcopy__(self, memo: object) -> Self:
        return self  # torch copies its options, and the traces must reach the user's object

    def _rewritten(self, module: fx.GraphModule) -> fx.GraphModule | None:
        """A new module, or None if no pass changed anything."""
        from torch._subclasses.fake_tensor import unset_fake_temporarily

        from graphlab.dialects.torch.fx.read import read_module
        from graphlab.dialects.torch.fx.write import write

        with unset_fake_temporarily():  # constant folding computes real tensors
            self.traces.append(trace := apply(mark_unedited(read_module(module)), *self.passes))
            return write(trace.result) if trace else None


class Backend(_Rewriter):
    """What `torch_backend` gives."""

    __name__ = "graphlab"

    def __call__(self, module: fx.GraphModule, inputs: Sequence[object]) -> Callable[..., object]:
        from torch._dynamo.backends.common import aot_autograd
        from torch._functorch.aot_autograd import make_boxed_func

        def compiler(graph: fx.GraphModule, _: Sequence[object]) -> object:
            return make_boxed_func((self._rewritten(graph) or graph).forward)

        compiled: Callable[..., object] = aot_autograd(fw_compiler=compiler)(module, inputs)
        return compiled


class InductorPass(_Rewriter):
    """What `inductor_pass` gives. It has no `uuid`, by which inductor would cache its result."""

    def __call__(self, graph: fx.Graph) -> None:
        if (new := self._rewritten(graph.owning_module)) is None:
            return
        before = {node.target for node in graph.nodes}
        _take_over(graph, new)
        for node in list(graph.nodes):
            if node.op == "call_function" and node.target not in before:
                _decompose(node)
        graph.lint()


def _take_over(graph: fx.Graph, new: fx.GraphModule) -> None:
    """Give a graph the body of another. Inductor holds on to its inputs and its output node."""
    from torch.fx.graph_module import _get_attr
    from torch.fx.node import map_arg

    owner, output = graph.owning_module, graph.output_node()
    old = [node for node in graph.nodes if node.op not in ("placeholder", "output")]
    copies = dict(zip(*(each.find_nodes(op="placeholder") for each in (new.graph, graph))))
    free = (name for number in count() if not hasattr(owner, name := f"graphlab_{number}"))
    with graph.inserting_before(output):
        graph.graph_copy(new.graph, copies)
    for node in new.graph.find_nodes(op="get_attr"):
        copies[node].target = next(free)
        setattr(owner, copies[node].target, _get_attr(new, node.target))
    output.args = map_arg(new.graph.output_node().args, copies.__getitem__)
    for node in reversed(old):
        graph.erase_node(node)


def _decompose(node: fx.Node) -> None:
    """Spell out an op that inductor expects to be gone by now, such as `linear`."""
    from torch import Tensor
    from torch._inductor.lowering import lowerings
    from torch._inductor.pattern_matcher import fwd_only
    from torch._inductor.virtualized import V
    from torch._ops import OpOverload
    from torch.fx.node import map_arg

    if not isinstance(node.target, OpOverload) or node.target in lowerings:
        return
    operands = node.all_input_nodes

    def call(*values: Tensor) -> object:
        args, kwargs = map_arg((node.args, node.kwargs), dict(zip(operands, values)).__getitem__)
        return node.target(*args, **kwargs)

    with V.fake_mode:
        spelt = fwd_only(call, [operand.meta["val"] for operand in operands]).graph
    given = dict(zip(spelt.find_nodes(op="placeholder"), operands))
    with node.graph.inserting_before(node):
        result = node.graph.graph_copy(spelt, given)
    if isinstance(result, list | tuple):
        for pick in list(node.users):
            pick.replace_all_uses_with(result[pick.args[1]])
            node.graph.erase_node(pick)
    else:
        node.replace_all_uses_with(result)
    node.graph.erase_node(node)
