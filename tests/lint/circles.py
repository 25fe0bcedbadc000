"""Fails if top-level modules of a Rust crate import each other in a circle.

It follows `crate::` paths, and `super::` paths that leave a top-level module. It skips
items under `#[cfg(test)]`, and does not follow a name that the crate's root re-exports.
"""

import argparse
import graphlib
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_TOKEN = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/
    | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'
    | (?P<code> \#\[cfg\(test\)\] | \w+ | :: | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_NESTING = {"{": 1, "(": 1, "[": 1, "}": -1, ")": -1, "]": -1}

Imports = dict[str, dict[str, Path]]
"""For each top-level module: those that it imports, each with a file that does."""


def _without_tests(tokens: list[str]) -> Iterator[str]:
    rest = iter(tokens)
    for token in rest:
        if token != "#[cfg(test)]":
            yield token
            continue
        depth = 0
        for skipped in rest:
            depth += _NESTING.get(skipped, 0)
            if depth < 0:  # It was on a field or a variant.
                yield skipped
                break
            if depth == 0 and skipped in ("}", ";"):
                break


def _first_names(tokens: list[str], start: int) -> Iterator[str]:
    """The first name of the path at `start`, or of each path in the group there."""
    depth = 0
    for index in range(start, len(tokens)):
        depth += _NESTING.get(tokens[index], 0)
        if index == start or (depth == 1 and tokens[index - 1] in ("{", ",")):
            yield tokens[index]
        if depth <= 0:
            return


def names_from_root(code: str, file_depth: int) -> Iterator[str]:
    """What `code` names in the crate's root, from a module `file_depth` below it."""
    matches = _TOKEN.finditer(code)
    tokens = list(_without_tests([m["code"] for m in matches if m["code"]]))
    braces: list[bool] = []  # For each that is open: whether it is a module's.
    for index, token in enumerate(tokens):
        if token == "{":
            braces.append(tokens[index - 2] == "mod")
        elif token == "}":
            braces.pop()
        elif token in ("crate", "super"):
            up = ["super", "::"] * (file_depth + sum(braces))
            for to_root in (["crate", "::"], up):
                if tokens[index : index + len(to_root)] == to_root:
                    yield from _first_names(tokens, index + len(to_root))


def imports_in(source: Path) -> Imports:
    files = {}
    for file in sorted(source.rglob("*.rs")):
        path = file.relative_to(source).with_suffix("").parts
        if path not in (("lib",), ("main",)):
            files[file] = path[:-1] if path[-1] == "mod" else path
    imports: Imports = {path[0]: {} for path in files.values()}
    for file, path in files.items():
        for name in names_from_root(file.read_text(encoding="utf-8"), len(path)):
            if name in imports and name != path[0]:
                imports[path[0]].setdefault(name, file)
    return imports


def circle_in(source: Path) -> list[str]:
    """A line for each import of one circle, or none if the crate has no circle."""
    imports = imports_in(source)
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return [
            f"{user} imports {used}, in {imports[user][used]}"
            for user, used in itertools.pairwise(reversed(error.args[1]))
        ]
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="each crate's src folder")
    reports = [
        "\n  ".join([f"The modules of {source} import each other in a circle:", *lines])
        for source in parser.parse_args().sources
        if (lines := circle_in(source))
    ]
    if reports:
        sys.exit("\n".join(reports))


if __name__ == "__main__":
    main()
