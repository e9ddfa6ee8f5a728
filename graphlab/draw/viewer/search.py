"""What the viewer's search looks through. A text of words has one name or type on each line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from graphlab._support.formatting import visible
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.rewrite.trace import Step

_LONGEST = 400  # characters of one name


def joined(words: Iterable[str | None]) -> str:
    """A text of words, each once."""
    own = dict.fromkeys(filter(None, words))
    if len(text := "".join(own)) <= _LONGEST and text.isprintable():
        return "\n".join(own)
    return "\n".join([visible(shorten(word, _LONGEST)) for word in own])


def _words(block: Block, node: Node) -> list[str | None]:
    """A node's type, and then its names. An op also goes by those of its results."""
    nodes = block.nodes
    words = [(data := nodes[node]).get("op"), data.get("name")]
    for other in block.succ[node] if "op" in data else ():
        if "op" not in (made := nodes[other]):
            words.append(made["name"])
    return words


class Words(dict[Node, str]):
    """The text of words for each node of a block; empty for any other."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def __missing__(self, node: Node) -> str:
        text = self[node] = joined(_words(self.block, node)) if node in self.block.nodes else ""
        return text


def node_words(block: Block, nodes: Iterable[Node]) -> str:
    """The types and names of these nodes."""
    return "\n".join(filter(None, map(block.analysis(Words).__getitem__, nodes)))


class Touched:
    """What some steps touched. A search finds a step by its rule, and by those types and names."""

    def __init__(self) -> None:
        self.nodes: set[Node] = set()
        self.names: list[str | None] = []
        self.words: list[str] = []  # a text for each step

    def add(self, step: Step) -> None:
        """Note the next step."""
        words: list[str | None] = [step.rule, step.pass_name]
        for block, nodes in zip(step.views(), (step.removed, step.added | step.changed)):
            for node in filter(block.nodes.__contains__, sorted(nodes, key=repr)):
                self.nodes.add(node)
                words += (own := _words(block, node))
                self.names += own[1:]
        self.words.append(joined(words))


def names_page(root: Block, touched: Touched) -> dict[str, object]:
    """Every name, to tell a whole one from a part, and the words of each untouched op."""
    names = touched.names.copy()
    ops = []
    for node, block in root.analysis(Block.homes).items():
        names.append(block.nodes[node].get("name"))
        if node not in touched.nodes and block.nodes[node]["kind"] == "op":
            ops.append(block.analysis(Words)[node])
    return {"names": joined(names), "untouched": ops}


def page_words(page: Mapping[str, Any]) -> str:
    """The types and names of the nodes in a page's picture."""
    return "\n".join(node["words"] for node in page["nodes"])


def page_names(page: Mapping[str, Any]) -> list[str]:
    """The names alone. An op's first word is its type, and a value has only its name."""
    listed = (node["words"].split("\n") for node in page["nodes"])
    return [name for words in listed for name in words[1:] or words]
