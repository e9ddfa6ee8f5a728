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


def _words(block: Block, nodes: Iterable[Node], types: bool = True) -> list[str | None]:
    """An op also goes by the names of its results."""
    table, words = block.nodes, list[str | None]()
    for node in nodes:
        data = table[node]
        words += data.get("op") if types else None, data.get("name")
        if "op" in data:
            words += [table[var]["name"] for var in block.succ[node] if "op" not in table[var]]
    return words


def node_words(block: Block, nodes: Iterable[Node]) -> str:
    """The types and names of these nodes."""
    return joined(_words(block, filter(block.nodes.__contains__, nodes)))


class Touched:
    """What some steps touched. A search finds a step by its rule, and by those types and names."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.nodes: set[Node] = set()
        self.names: list[str | None] = []
        self.words: list[str] = []  # a text for each step
        for step in steps:
            words: list[str | None] = [step.rule, step.pass_name]
            for block, nodes in zip(step.views(), (step.removed, step.added | step.changed)):
                here = [node for node in sorted(nodes, key=repr) if node in block.nodes]
                self.nodes.update(here)
                self.names += _words(block, here, types=False)
                words += _words(block, here)
            self.words.append(joined(words))


def names_page(root: Block, touched: Touched) -> dict[str, object]:
    """Every name, to tell a whole one from a part, and the words of each untouched op."""
    names = touched.names.copy()
    ops = []
    for node, block in root.homes().items():
        names.append(block.nodes[node].get("name"))
        if node not in touched.nodes and block.nodes[node]["kind"] == "op":
            ops.append(node_words(block, [node]))
    return {"names": joined(names), "untouched": ops}


def page_words(page: Mapping[str, Any]) -> str:
    """The types and names of the nodes in a page's picture."""
    return "\n".join(node["words"] for node in page["nodes"])


def page_names(page: Mapping[str, Any]) -> list[str]:
    """The names alone. An op's first word is its type, and a value has only its name."""
    listed = (node["words"].split("\n") for node in page["nodes"])
    return [name for words in listed for name in words[1:] or words]
