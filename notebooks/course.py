"""What the course's notebooks share: the exercises' checks and a few small helpers."""

from collections import Counter

import graphlab as gl
from graphlab.display import Drawable
from graphlab.draw.export import figure_of
from graphlab.draw.scene import Figure


def check(*tests):
    """Take (test, hint) pairs in turn. Print the hint of the first test that fails, or a tick.

    A hint may be a function, which is called only then.
    """
    for test, hint in tests:
        try:
            if test():
                continue
            print(f"Not yet: {hint() if callable(hint) else hint}")
        except Exception as error:
            print(f"Not yet: your answer raises {type(error).__name__}: {error}")
        return
    print("✓ Right.")


def fires(program, rule):
    """A test that a rule rewrites something, whose hint is the nearest miss."""

    def hint():
        misses = gl.explain(program, rule)
        return f"the rule does not apply: {misses[0] if misses else 'no op is like its pattern'}"

    return lambda: len(gl.apply(program, rule)), hint


def leaves(program, rule, **wanted):
    """A test of which ops a rule leaves."""

    def left():
        return op_types(gl.apply(program, rule).result)

    def listed(counts):
        return ", ".join(f"{count} {name}" for name, count in counts.items())

    return lambda: left() == wanted, lambda: f"it leaves {listed(left())}, not {listed(wanted)}"


def is_right(program, rule, where="the result is"):
    """A test that a rule keeps what a program computes, whose hint is the verdict."""

    def verdict():
        return gl.verify(gl.apply(program, rule))

    return verdict, lambda: f"{where} {verdict()}"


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
