"""PyTorch's modules, loaders and tensors. The tests on CUDA need a GPU."""

import copy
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
