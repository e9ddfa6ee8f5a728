"""What the course's notebooks share: the exercises' checker and two small helpers."""

from collections import Counter

import graphlab as gl
from graphlab.display import Drawable
from graphlab.draw.export import figure_of
from graphlab.draw.scene import Figure


def check(*tests):
    """Take (test, hint) pairs in turn. Print the hint of the first test that fails, or a tick."""
    for test, hint in tests:
        try:
            passed = test()
        except Exception as error:
            passed, hint = False, f"{hint} ({type(error).__name__}: {error})"
        if not passed:
            print(f"Not yet: {hint}")
            return
    print("✓ Right.")


def op_types(graph):
    """How many ops of each type the outermost block has."""
    return Counter(graph.nodes[node]["op"] for node in gl.schedule(graph))


class Picture(Drawable, Figure):
    """A figure that shows itself in a notebook."""

    def __repr__(self):
        return f"<picture: {self.title or 'a program'}>"


def show(subject, **options):
    """A picture with the options of `gl.draw`."""
    return Picture(**vars(figure_of(subject, **options)))


def side_by_side(title, pictures):
    """Several pictures of programs in a row, given as {caption: picture}."""
    for caption, picture in pictures.items():
        picture.panels[0].title = caption
    return Picture(title, panels=[picture.panels[0] for picture in pictures.values()])
