"""Reports and Markdown of real models."""

from xml.etree import ElementTree

import pytest

import graphlab as gl
from graphlab._support.formatting import visible
from graphlab.draw.viewer.pages import open_book
from tests.corpus.folder import models

KINDS = ("onnx/bert_dy.onnx", "onnx/if_ts.onnx", "paddle/public/ppocr_v2_cls.pdmodel")


@pytest.mark.corpus
@pytest.mark.parametrize("path", models(*KINDS, "paddle/pir/lenet.json"), ids=lambda p: p.name)
def test_each_page_lists_the_parts_that_its_picture_has(path):
    trace = gl.apply(gl.load(path), "optimize")
    pages = dict(open_book(trace).pages(None))
    assert len(pages.pop("words")) == len(trace) > 0
    del pages["names"]
    for page in pages.values():
        groups = ElementTree.fromstring(page["svg"]).iterfind(".//*[@class='graph']")
        for graph, panel in zip(groups, page["panels"], strict=True):
            kinds = [part.get("class").split()[0] for part in graph]
            assert kinds.count("box") == len(panel["boxes"])
            assert kinds.count("arrow") == len(panel["arrows"])
            assert all(box["opens"] in pages for box in panel["boxes"] if "opens" in box)


@pytest.mark.corpus
@pytest.mark.parametrize("path", models("traps/dot_hostile_labels.onnx"), ids=lambda p: p.name)
def test_the_viewer_tells_every_hostile_name(path):
    program = gl.load(path)
    told = "\n".join(node["words"] for node in open_book(program).page("program")["nodes"])
    assert [name for _, name in program.nodes(data="name") if visible(name) not in told] == []
