"""The gradients of whole networks, against PyTorch's."""

import subprocess

import numpy as np
import pytest

import onnx

torch = pytest.importorskip("torch")
nn = torch.nn


class FakeQuantized(nn.Module):
    def forward(self, x):
        return torch.fake_quantize_per_tensor_affine(x, 0.02, 0, -128, 127)


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(FakeQuantized(), nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.branch = nn.Sequential(
            nn.Conv2d(8, 16, 1),
            nn.SiLU(),
            nn.Conv2d(16, 16, 3, padding=1, groups=16),
            nn.PReLU(16),
            nn.Conv2d(16, 8, 1),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.up = nn.Sequential(nn.ConvTranspose2d(16, 8, 3, 2, 1, 1), nn.PixelShuffle(2), nn.AvgPool2d(8))
        self.head = nn.Linear(32, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.up(torch.cat([x, (x + self.branch(x)) * self.gate(x)], 1)).flatten(1))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 4, 4)
        self.token, self.position = nn.Parameter(torch.randn(1, 1, 16)), nn.Parameter(torch.randn(1, 17, 16))
        self.norms = nn.ModuleList(nn.LayerNorm(16) for _ in range(4))
        self.qkv = nn.ModuleList(nn.Linear(16, 48) for _ in range(2))
        self.mlp = nn.ModuleList(nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16)) for _ in range(2))
        self.head = nn.Linear(16, 5)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(4, -1, -1), x], 1) + self.position
        for i in range(2):
            q, k, v = self.qkv[i](self.norms[2 * i](x)).reshape(4, 17, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
            x = x + nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(4, 17, 16)
            x = x + self.mlp[i](self.norms[2 * i + 1](x))
        return self.head(x[:, 0]).log_softmax(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("network", "opset"), [(Cnn, 17), (Transformer, 17), (Transformer, 14)])
def test_gradients_match_pytorch(octavo, tmp_path, network, opset):
    torch.manual_seed(0)
    model, x, weights = network().eval(), torch.randn(4, 3, 16, 16, requires_grad=True), torch.randn(4, 5)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    (model(x) * weights).sum().backward()
    leaves = {"x": x, **dict(model.named_parameters())}

    path = tmp_path / "model.onnx"
    options = {"opset_version": opset, "export_params": False, "do_constant_folding": False, "dynamo": False}
    torch.onnx.export(model, (x,), path, input_names=["x"], **options)
    assert {port.name for port in onnx.load(path).graph.input} == set(leaves)
    np.savez(tmp_path / "in.npz", weights=weights, **{name: leaf.detach() for name, leaf in leaves.items()})
    subprocess.run(
        [octavo.program.with_name("gradient_driver"), path, "in.npz", "out.npz", "auto"], cwd=tmp_path, check=True
    )

    gradients = np.load(tmp_path / "out.npz")
    for name, leaf in leaves.items():
        np.testing.assert_allclose(gradients[name], leaf.grad, atol=2e-5 * leaf.grad.abs().max().item(), err_msg=name)
