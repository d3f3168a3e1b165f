"""PyTorch's modules, loaders and tensors. The tests on CUDA need a GPU."""

import copy
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import octavo

torch = pytest.importorskip("torch")
DataLoader, TensorDataset = torch.utils.data.DataLoader, torch.utils.data.TensorDataset
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(576, 10)
    )


@pytest.fixture
def x(net):
    return torch.randn(64, 3, 8, 8)


def predict(net, x):
    return copy.deepcopy(net).cpu().float().eval()(x).detach()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["eager", "half", "scripted", "traced"])
def test_a_module_is_a_model_and_is_left_as_it_was(net, x, kind, device):
    net = net.to(device, torch.float16 if kind == "half" else torch.float32)
    net[1].eval()
    expected, example = predict(net, x), x[:2].to(device, net[0].weight.dtype)
    if kind in ("scripted", "traced"):
        # Later releases of PyTorch have these under their inner names only.
        net = torch.jit._script.script(net) if kind == "scripted" else torch.jit._trace.trace(net.eval(), example)

    def state():
        return [part.training for part in net.modules()], [(p.dtype, p.device) for p in net.parameters()]

    before = state()
    engine = octavo.Engine(net, example=example, device="cpu")
    assert state() == before
    assert (str(engine.inputs[0]), str(engine.outputs[0])) == (
        "input: float32[batch, 3, 8, 8]",
        "output: float32[batch, 10]",
    )
    torch.testing.assert_close(engine(x), expected, atol=1e-4, rtol=0)


def test_a_transformer_layer_is_a_model():
    layer, x = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), torch.randn(3, 5, 16)
    torch.testing.assert_close(octavo.Engine(layer, example=x, device="cpu")(x), predict(layer, x), atol=1e-4, rtol=0)
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_trace_that_holds_for_one_batch_size_keeps_it():
    class Flat(torch.nn.Module):
        def forward(self, x):
            return x.view(len(x), -1)

    with pytest.warns(UserWarning, match="fixed batch of 1"):
        engine = octavo.Engine(Flat(), example=torch.ones(1, 2, 2))
    assert engine.inputs[0].shape == (1, 2, 2)


def test_keywords_and_a_dictionary_of_outputs():
    class Pair(torch.nn.Module):
        def forward(self, a, unused=None, b=None):
            return {"sum": a + b, "difference": a - b}

    a, b = torch.randn(2, 3, 4)
    engine = octavo.Engine(Pair(), example={"b": b, "a": a})
    assert [port.name for port in engine.inputs + engine.outputs] == ["a", "b", "sum", "difference"]
    torch.testing.assert_close(engine(b=b, a=a), (a + b, a - b))


@pytest.mark.parametrize("device", DEVICES)
def test_a_loader_works_whatever_its_batch_type_device_and_order(net, x, device):
    x = x.bfloat16().float()
    y = predict(net, x).argmax(1)
    files = set()
    for size, dtype, shuffle in [(64, torch.float32, False), (5, torch.bfloat16, True), (1, torch.float64, True)]:
        loader = DataLoader(TensorDataset(x.to(device, dtype), y.to(device)), size, shuffle=shuffle)
        int8 = octavo.quantize(net, loader, "int8.onnx", example=x[:1], method="max", samples=40, device="cpu")
        files.add(Path(int8).read_bytes())
    assert len(files) == 1
    result = octavo.evaluate(int8, loader, reference=net, example=x[:1], device="cpu")
    assert result.samples == 64 and result.reference_top1 == 100 and result.top1 > 90


def test_a_subset_is_drawn_from_the_whole_of_a_sorted_loader(net, x):
    def mean_label(outputs, labels):
        return labels.mean()

    dataset = TensorDataset(x, torch.arange(64) // 32)
    for data in (dataset, DataLoader(dataset, 8)):
        result = octavo.evaluate(net, data, example=x[:1], samples=24, metric=mean_label)
        assert result.samples == 24 and 0.25 < result.mean_label < 0.75


@pytest.fixture
def int8(net, x):
    return octavo.quantize(net, x, "int8.onnx", example=x[:1], method="max", device="cpu")


@pytest.mark.parametrize("tensors", DEVICES)
@pytest.mark.parametrize("device", DEVICES)
def test_tensors_come_back_where_they_came_from(int8, x, device, tensors):
    x = x.half().float()
    expected = octavo.Engine(int8, device="cpu")(x.numpy())
    engine, x = octavo.Engine(int8, device=device), x.to(tensors)
    unaligned = torch.empty(x.numel() + 1, device=tensors)[1:].view_as(x).copy_(x)
    forms = [x, x, x.half(), x.to(memory_format=torch.channels_last), x.clone().requires_grad_(), unaligned]
    for result in [engine(given) for given in forms]:
        assert result.device == x.device
        np.testing.assert_array_equal(result.cpu().numpy(), expected)


@needs_gpu
def test_cuda_tensors_run_on_the_callers_stream_without_waiting(int8, x):
    expected = octavo.Engine(int8, device="cpu")(x)
    engine, source = octavo.Engine(int8, device="cuda"), x.cuda()
    late = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            2 * engine(late.copy_(source).zero_())
        torch.cuda.synchronize()
        torch.cuda._sleep(1_000_000_000)
        doubled = 2 * engine(late.copy_(source))
        assert not torch.cuda.current_stream().query()
        torch.testing.assert_close(doubled.cpu(), 2 * expected, atol=0, rtol=0)


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.heads = torch.nn.Embedding(100, 64), torch.nn.Linear(64, 192)

    def forward(self, ids):
        heads = self.heads(self.table(ids)).reshape(ids.shape[0], ids.shape[1], 3, 64).unbind(2)
        return torch.softmax(heads[0] @ heads[1].transpose(1, 2) / 8, -1) @ heads[2]


@pytest.fixture(params=["own plan", "bucket"])
def gpu_call(request, tmp_path):
    """An INT8 engine on the GPU, and two inputs of one shape that it was not tuned for."""
    if request.param == "own plan":
        x = request.getfixturevalue("x").cuda()
        return octavo.Engine(request.getfixturevalue("int8"), device="cuda"), x[:3], x[3:6]
    torch.manual_seed(0)
    ids, source = torch.randint(100, (16, 40)), tmp_path / "encoder.onnx"
    axes = {"ids": {0: "batch", 1: "length"}}
    torch.onnx.export(Encoder(), (ids,), source, input_names=["ids"], dynamic_axes=axes, dynamo=False)
    int8 = octavo.quantize(source, ids, tmp_path / "int8.onnx", method="max", device="cpu")
    built = octavo.build(int8, tmp_path / "e.octavo", min_shapes=(1, 1), max_shapes=(4, 48), device="cuda")
    return built, ids[:3, :37].cuda(), ids[3:6, :37].cuda()


@needs_gpu
def test_calls_go_on_beside_a_thread_that_synchronizes_the_device(gpu_call):
    engine, x, _ = gpu_call
    done = threading.Event()

    def synchronize():
        count = 0
        while not done.is_set():
            torch.cuda.synchronize()
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        neighbour = pool.submit(synchronize)
        try:
            first = [engine(x[:rows]) for rows in (1, 2, 3)]
            same = torch.stack([(engine(x[: 1 + i % 3]) == first[i % 3]).all() for i in range(10_000)])
        finally:
            done.set()
        assert neighbour.result() > 0 and same.all()


@needs_gpu
@pytest.mark.parametrize("warm", [False, True])
def test_a_call_replays_inside_the_callers_graph(gpu_call, warm):
    engine, x, other = gpu_call
    static, graph = x.clone(), torch.cuda.CUDAGraph()
    if warm:
        engine(static)
    with torch.cuda.graph(graph):
        result = engine(static)
    for source in (other, x):
        expected = engine(source)
        engine(source[:1])
        static.copy_(source)
        graph.replay()
        assert torch.equal(result, expected)
    assert not torch.equal(result, engine(other))


@pytest.mark.parametrize("rows", [1, 3])
def test_torch_export_on_request_gives_the_same_ports_and_values(net, x, rows):
    engine = octavo.Engine(net, example=x[:rows], exporter="torch.export", device="cpu")
    assert net.training
    assert [str(port) for port in engine.inputs + engine.outputs] == [
        "input: float32[batch, 3, 8, 8]",
        "output: float32[batch, 10]",
    ]
    torch.testing.assert_close(engine(x), predict(net, x), atol=1e-4, rtol=0)


def test_an_exported_program_is_a_model_and_its_layers_keep_their_modules(net, x):
    model = torch.nn.Sequential(OrderedDict(body=net)).eval()
    program = torch.export.export(model, (x[:2],), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.testing.assert_close(octavo.Engine(program, device="cpu")(x), predict(net, x), atol=1e-4, rtol=0)
    int8 = octavo.quantize(program, x, "int8.onnx", method="max", device="cpu")
    octavo.build(int8, "int8.octavo", max_shapes=(2, 3, 8, 8), device="cpu")
    result = octavo.inspect("int8.octavo", device="cpu")
    assert [layer["module"] for layer in result.layers if layer["macs"]] == ["body.0", "body.5"]
    assert "body.5" in str(result) and "body.5" in str(octavo.bench(int8, profile=True, iterations=1, warmup=1))


def test_torch_export_takes_over_where_the_old_exporter_fails(x):
    class Angle(torch.nn.Module):
        def forward(self, a, unused=None, b=None, twice=False):
            return {"y": torch.sinh(a) + b * (2 if twice else 1)}

    example = {"b": x[:1], "a": x[:1]}
    with pytest.raises(octavo.InputError, match="by torchscript.*sinh"):
        octavo.Engine(Angle(), example=example, exporter="torchscript")
    torch.testing.assert_close(octavo.Engine(Angle(), example=example)(a=x, b=-x), x.sinh() - x, atol=1e-4, rtol=1e-5)


def test_torch_export_takes_over_where_the_old_exporter_is_gone(net, x, monkeypatch):
    def export(*arguments, dynamo, whole=torch.onnx.export, **options):
        if not dynamo:
            raise NotImplementedError("removed")
        return whole(*arguments, dynamo=dynamo, **options)

    monkeypatch.setattr(torch.onnx, "export", export)
    torch.testing.assert_close(octavo.Engine(net, example=x[:1], device="cpu")(x), predict(net, x), atol=1e-4, rtol=0)


def test_an_exporter_that_cannot_be_used_is_refused(net, x):
    class Roots(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x)

    for model, exporter, words in [
        (net, "dynamo", "not an exporter"),
        (torch.jit._script.script(net), "torch.export", "scripted or traced"),
        (torch.export.export(net, (x,)), "torchscript", "ExportedProgram"),
        (Roots(), "auto", "(?s)torchscript: .*torch.export: "),
    ]:
        with pytest.raises(octavo.InputError, match=words):
            octavo.Engine(model, example=x[:2], exporter=exporter)
