"""Checks that a folder includes only the folders before it in OCTAVO_FOLDERS of CMakeLists.txt."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "octavo"
SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_order(root: Path) -> list[str]:
    """The folders as includes spell them, starting with the public headers."""
    found = re.search(r"set\(OCTAVO_FOLDERS\s([^)]*)\)", (root / "CMakeLists.txt").read_text())
    if not found:
        sys.exit("CMakeLists.txt does not set OCTAVO_FOLDERS")
    return [PUBLIC, *found[1].split()]


def rank_of(path: str, order: list[str]) -> int | None:
    return next((rank for rank, folder in enumerate(order) if path.startswith(f"{folder}/")), None)


def faults_in(file: Path, name: str, order: list[str]) -> Iterator[str]:
    own = rank_of(name, order)
    if own is None:
        yield f"{file}: its folder is not in OCTAVO_FOLDERS"
        return
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if not (include := INCLUDE.match(line)):
            continue
        if ".." in include[1].split("/"):
            yield f"{file}:{number}: write {include[1]} from the top of src/"
        elif (other := rank_of(include[1], order)) is not None and other > own:
            yield f"{file}:{number}: {order[own]} may not include {include[1]}, which comes after it"


def find_faults(root: Path) -> Iterator[str]:
    order = folder_order(root)
    for top in (root / "include", root / "src"):
        for file in sorted(top.rglob("*")):
            if file.suffix in SUFFIXES:
                yield from faults_in(file, file.relative_to(top).as_posix(), order)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=Path(__file__).parents[1])
    if faults := list(find_faults(parser.parse_args().root)):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
