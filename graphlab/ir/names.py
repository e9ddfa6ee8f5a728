"""Makes names that nothing in a program has."""

from __future__ import annotations

from collections.abc import Container, Iterable


class FreshNames:
    """Numbers a name until it is free: each hint by itself, or with `one_count` all together.

    >>> names = FreshNames({"x", "y"})
    >>> names.fresh("x"), names.fresh("y"), names.fresh("z")
    ('x_1', 'y_1', 'z')
    """

    def __init__(
        self,
        taken: Iterable[str] = (),
        *,
        first: int = 1,
        one_count: bool = False,
        separator: str = "_",
    ):
        self.taken, self.first, self.one_count = set(taken), first, one_count
        self.separator = separator
        self.next_numbers: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        """`hint`, or `hint` with a number. The name is taken from now on."""
        name = self.numbered(hint, self.taken) if hint in self.taken else hint
        self.taken.add(name)
        return name

    def numbered(self, hint: str, taken: Container[str]) -> str:
        """`hint` with the next number that makes a name outside `taken`."""
        key = "" if self.one_count else hint
        number = self.next_numbers.get(key, self.first)
        while (name := f"{hint}{self.separator}{number}") in taken:
            number += 1
        self.next_numbers[key] = number + 1
        return name
