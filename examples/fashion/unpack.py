"""Unpacks Fashion-MNIST into PNG files, one folder a class. Needs only the standard library."""

import argparse
import gzip
import struct
import sys
import zlib
from pathlib import Path

SOURCE = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
CALIBRATION_IMAGES = 512
# The digit keeps the folders, once sorted, in the order of the model's classes.
CLASSES = "0_top 1_trouser 2_pullover 3_dress 4_coat 5_sandal 6_shirt 7_sneaker 8_bag 9_boot".split()


def read_split(source: Path, split: str) -> tuple[bytes, bytes]:
    """The pixels and the labels of "train" or "t10k", without their IDX headers."""
    pixels = gzip.decompress((source / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((source / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return pixels[16:], labels[8:]


def encode_png(pixels: bytes) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0)
    rows = b"".join(b"\0" + pixels[row * SIDE : (row + 1) * SIDE] for row in range(SIDE))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def unpack(source: Path, split: str, folder: Path, count: int | None = None) -> None:
    pixels, labels = read_split(source, split)
    for name in CLASSES:
        (folder / name).mkdir(parents=True, exist_ok=True)
    size = SIDE * SIDE
    for index, label in enumerate(labels[:count]):
        image = encode_png(pixels[index * size : (index + 1) * size])
        (folder / CLASSES[label] / f"{index:05}.png").write_bytes(image)


def unpack_all(source: Path, folder: Path) -> None:
    if not source.is_dir():
        sys.exit(f"{source} is missing: install the package dataset-fashion-mnist")
    unpack(source, "train", folder / "calib", CALIBRATION_IMAGES)
    unpack(source, "t10k", folder / "test")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="receives calib/ (training images) and test/")
    parser.add_argument("--source", type=Path, default=SOURCE, help="the folder of the four .gz files")
    args = parser.parse_args()
    unpack_all(args.source, args.folder)


if __name__ == "__main__":
    main()
