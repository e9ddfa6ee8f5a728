"""What the viewer's search looks through. A text of words has one name or type on each line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from graphlab._support.formatting import visible
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.rewrite.trace import Step

_LONGEST = 400  # characters of one name


def joined(words: Iterable[str | None]) -> str:
    """A text of words, each once."""
    return "\n".join(visible(shorten(word, _LONGEST)) for word in dict.fromkeys(words) if word)


def _names(block: Block, node: Node) -> Iterator[str | None]:
    """An op also goes by the names of its results."""
    data = block.nodes[node]
    yield data.get("name")
    if data["kind"] == "op":
        yield from (block.nodes[var]["name"] for var in block.outputs(node).values())


def _words(block: Block, nodes: Iterable[Node]) -> Iterator[str | None]:
    for node in nodes:
        yield block.nodes[node].get("op")
        yield from _names(block, node)


def node_words(block: Block, nodes: Iterable[Node]) -> str:
    """The types and names of these nodes."""
    return joined(_words(block, (node for node in nodes if node in block.nodes)))


def _touched(step: Step) -> Iterator[tuple[Block, list[Node]]]:
    for block, nodes in zip(step.views(), (step.removed, step.added | step.changed)):
        yield block, [node for node in sorted(nodes, key=repr) if node in block.nodes]


def step_words(step: Step) -> str:
    """What a search finds a step by: its rule, and the types and names of what it touched."""
    words = (word for block, nodes in _touched(step) for word in _words(block, nodes))
    return joined([step.rule, step.pass_name, *words])


def names_page(root: Block, steps: Iterable[Step]) -> dict[str, object]:
    """Every name, to tell a whole one from a part, and the words of each untouched op."""
    names: list[str | None] = []
    touched: set[Node] = set()
    for step in steps:
        for block, nodes in _touched(step):
            touched.update(nodes)
            names += (name for node in nodes for name in _names(block, node))
    ops = []
    for node, block in root.homes().items():
        names.append(block.nodes[node].get("name"))
        if node not in touched and block.nodes[node]["kind"] == "op":
            ops.append(node_words(block, [node]))
    return {"names": joined(names), "untouched": ops}


def page_words(page: Mapping[str, Any]) -> str:
    """The types and names of the nodes in a page's picture."""
    return "\n".join(node["words"] for node in page["nodes"])


def page_names(page: Mapping[str, Any]) -> list[str]:
    """The names alone. An op's first word is its type, and a value has only its name."""
    listed = (node["words"].split("\n") for node in page["nodes"])
    return [name for words in listed for name in words[1:] or words]
