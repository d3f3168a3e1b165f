"""Graphs beyond the stated limits are refused."""

from onnx import ModelProto, helper


def field(number, payload):
    """A protobuf field, written by hand since the onnx package has limits of its own."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def refusal(octavo, graph):
    head = ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)]).SerializeToString()
    (octavo.folder / "m.onnx").write_bytes(head + field(7, graph))
    return octavo("build", "m.onnx", "-o", "m.octavo", status=2).stderr


def test_too_many_nodes(octavo):
    assert "may have 1048576 nodes, and this has 1048577" in refusal(octavo, field(1, field(4, b"Relu")) * (2**20 + 1))


def test_branches_nested_too_deeply(octavo):
    graph = b""
    for _ in range(2000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    assert "damaged" in refusal(octavo, graph)
