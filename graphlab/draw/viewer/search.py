"""What the viewer's search looks through. A text of words has one name or type on each line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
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
    text = "".join(own)
    if text.isprintable() and (len(text) <= _LONGEST or max(map(len, own)) <= _LONGEST):
        return "\n".join(own)
    return "\n".join([visible(shorten(word, _LONGEST)) for word in own])


class _Words(dict[Node, list[str | None]]):
    """Each node's type, and then its names. An op also goes by those of its results."""

    def __init__(self, block: Block) -> None:
        self.nodes, self.succ = block.nodes, block.succ

    def __missing__(self, node: Node) -> list[str | None]:
        data = self.nodes[node]
        words = self[node] = [data.get("op"), data.get("name")]
        for other in self.succ[node] if "op" in data else ():
            if "op" not in (made := self.nodes[other]):
                words.append(made["name"])
        return words


def own_words(block: Block, node: Node) -> str:
    """The type and names of one node."""
    return joined(block.analysis(_Words)[node])


def node_words(block: Block, nodes: Iterable[Node]) -> str:
    """The types and names of those of these nodes that are in the block."""
    here = filter(block.nodes.__contains__, nodes)
    return joined(chain.from_iterable(map(block.analysis(_Words).__getitem__, here)))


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
                words += (own := block.analysis(_Words)[node])
                self.names += own[1:]
        self.words.append(joined(words))


def names_page(root: Block, touched: Touched) -> dict[str, object]:
    """Every name, to tell a whole one from a part, and the words of each untouched op."""
    names = touched.names.copy()
    ops = []
    for node, block in root.analysis(Block.homes).items():
        names.append(block.nodes[node].get("name"))
        if node not in touched.nodes and block.nodes[node]["kind"] == "op":
            ops.append(own_words(block, node))
    return {"names": joined(names), "untouched": ops}


def page_words(page: Mapping[str, Any]) -> str:
    """The types and names of the nodes in a page's picture."""
    return "\n".join(node["words"] for node in page["nodes"])


def page_names(page: Mapping[str, Any]) -> list[str]:
    """The names alone. An op's first word is its type, and a value has only its name."""
    listed = (node["words"].split("\n") for node in page["nodes"])
    return [name for words in listed for name in words[1:] or words]
