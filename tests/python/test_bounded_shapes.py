"""What follows a NonZero or a NonMaxSuppression runs inside the plan, and gives what ONNX Runtime does."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import onnx

CONSTANTS = """
    int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {-1}, int64[1] three = {3}, int64[1] far = {99},
    int64[1] back = {-2}, int64[1] two = {2}, int64[1] six = {6}, int64[1] twelve = {12}, int64 zero = {0},
    int64 one = {1}, float half = {0.5}, bool yes = {1}, int64[2] pairs = {-1, 2}, float[6, 2] weights =
    {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6}
"""
# `rows` holds those of x whose mark is set, `picked` their numbers, and `count` how many there are.
START = """
    found = NonZero(marks)
    picked = Squeeze(found, first)
    rows = Gather(x, picked)
    count = Shape(picked)
    n = Squeeze(count)
"""
CASES = {
    "compress": "y = Compress<axis = 0>(x, marks)",
    "compress_flat": "y = Compress(x, marks)",
    "second_filter": "big = Greater(rows, half) at = NonZero(big) list = Transpose(at) y = GatherND(rows, list)",
    "product": "z = MatMul(rows, weights) y = Softmax(z)",
    "sum": "y = ReduceSum(rows, first)",
    "transposed_and_flattened": "z = Transpose(rows) y = Reshape(z, last)",
    "reshaped": "z = Reshape(rows, pairs) y = Slice(z, second, far, first, two)",
    "from_the_end": "y = Slice(rows, back, far)",
    "joined": "z = Concat<axis = 0>(rows, x, rows) y = Slice(z, three, last)",
    "joined_and_parted": "z = Concat<axis = 0>(rows, x) front = Slice(z, first, count) y = Add(front, rows)",
    "padded": "more = Sub(twelve, count) pads = Concat<axis = 0>(first, first, more, first) y = Pad(rows, pads, half)",
    "best": "k = Min(count, three) y, where = TopK<axis = 0>(rows, k)",
    "worst": "k = Min(count, three) z, where = TopK<axis = 0, largest = 0>(rows, k) y = GatherElements(rows, where)",
    "divided": "divisors = Range(zero, n, one) next = Add(divisors, one) z = Sub(n, divisors) q = Div(next, z) "
    "y = Cast<to = 1>(q)",
    "scattered": "list = Transpose(found) twice = Add(rows, rows) y = ScatterND(x, list, twice)",
    "scattered_rows": "column = Transpose(found) size = Shape(rows) at = Expand(column, size) z = Neg(rows) "
    "y = ScatterElements(x, at, z)",
    "scattered_elements": "big = Greater(rows, half) at = Cast<to = 7>(big) "
    "y = ScatterElements<axis = 1>(rows, at, rows)",
    "branch_that_would_fail": """
        none = Equal(n, zero)
        y = If(none) <then_branch = a () => (float[1, 6] own) { own = Gather(x, first) },
                      else_branch = b () => (float[1, 6] other) { other = Gather(rows, last) }>
    """,
    "loop": """
        some = Concat<axis = 0>(rows, x)
        trips = Add(n, one)
        y = Loop(trips, yes) <body = step (int64 i, bool go) => (bool more, float[6] item) {
            more = Identity(go)
            row = Gather(some, i)
            number = Cast<to = 1>(i)
            item = Mul(row, number)
        }>
    """,
}
# These stay as they are from the named node on.
REFUSED = {
    "Softmax": "y = Softmax<axis = 0>(rows)",
    "Add": "z = Slice(rows, first, second) y = Add(rows, z)",
    "Tile": "times = Concat<axis = 0>(two, second) y = Tile(rows, times)",
}


def save(path, body, rows=12):
    signature = f"(float[{rows}, 6] x, bool[{rows}] marks) => (y)"
    text = f'<ir_version: 9, opset_import: ["": 17]> main {signature} <{CONSTANTS}> {{ {START} {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    return path


def run(octavo, model, inputs, **options):
    for name, values in inputs.items():
        np.save(octavo.folder / f"{name}.npy", values)
    return octavo("run", model, "--input", *(f"{name}={name}.npy" for name in inputs), "-o", "out", **options)


def assert_matches(octavo, model, inputs, tolerance=1e-5):
    run(octavo, model, inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    expected = session.run(None, inputs)
    for port, values in zip(session.get_outputs(), expected, strict=True):
        actual = np.load(octavo.folder / f"out/{port.name}.npy")
        assert actual.shape == values.shape, port.name
        np.testing.assert_allclose(actual, values, atol=tolerance, rtol=tolerance, err_msg=port.name)
    return expected


def assert_matches_at_each_count(octavo, model):
    rng = np.random.default_rng(0)
    for count in (0, 1, 5, 12):
        assert_matches(octavo, model, {"x": rng.random((12, 6), "f"), "marks": rng.permutation(12) < count})


@pytest.mark.parametrize("name", CASES)
def test_it_runs_in_the_plan(octavo, tmp_path, name):
    model = save(tmp_path / "m.onnx", CASES[name])
    for target in ("cpu", "h100"):
        assert octavo.json("inspect", model, "--for", target)["host_steps"] == 0
    assert_matches_at_each_count(octavo, model)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_padded_runs_after_the_plan(octavo, tmp_path, name):
    model = save(tmp_path / "m.onnx", REFUSED[name])
    assert [layer["kind"] for layer in octavo.json("inspect", model)["layers"] if layer["host_steps"]] == [name]
    assert_matches_at_each_count(octavo, model)


def test_a_cpu_pads_less_than_a_gpu(octavo, tmp_path):
    model = save(tmp_path / "m.onnx", CASES["product"], rows=2_000_000)
    assert octavo.json("inspect", model, "--for", "cpu")["host_steps"] > 0
    assert octavo.json("inspect", model, "--for", "h100")["host_steps"] == 0


@pytest.mark.parametrize("product", ["MatMul(some, weights)", "MatMul(some, turned)"])
def test_a_profile_counts_the_work_that_was_done_after_the_plan(octavo, tmp_path, product):
    # The bench leaves every mark unset, so there are no rows, and three are joined to them.
    body = f"""soft = Softmax<axis = 0>(rows) top = Slice(x, first, three) turned = Transpose(top)
        some = Concat<axis = 0>(soft, top) [product] y = {product}"""
    profile = octavo.json("bench", save(tmp_path / "m.onnx", body), "--profile", "--iterations", 2)["profile"]
    macs = {layer["name"]: layer["macs"] for kernel in profile for layer in kernel["layers"]}
    assert macs["product"] == 3 * 6 * (2 if "weights" in product else 3)


def test_an_index_into_the_padding_is_refused(octavo, tmp_path):
    model = save(tmp_path / "m.onnx", "[fourth] y = Gather(rows, three)")
    inputs = {"x": np.ones((12, 6), "f"), "marks": np.arange(12) < 3}
    assert "'fourth': an index is outside" in run(octavo, model, inputs, status=2).stderr


def test_sizes_are_checked_in_every_iteration_that_runs(octavo, tmp_path):
    body = """
        y = Loop(n, yes) <body = step (int64 i, bool go) => (bool more, float[1] item) {
            more = Identity(go)
            size = Sub(two, i)
            [fill] zeros = ConstantOfShape(size)
            row = Gather(x, i)
            longer = Concat<axis = 0>(row, zeros)
            item = Gather(longer, three)
        }>
    """
    model, x = save(tmp_path / "m.onnx", body), np.random.default_rng(0).random((12, 6), "f")
    assert octavo.json("inspect", model)["host_steps"] == 0
    assert_matches(octavo, model, {"x": x, "marks": np.arange(12) < 3})
    refusal = run(octavo, model, {"x": x, "marks": np.arange(12) < 4}, status=2).stderr
    assert "'fill': a dimension is negative" in refusal


@pytest.mark.filterwarnings("ignore")
def test_mask_rcnn_runs_whole(octavo, tmp_path):
    torch, detection = pytest.importorskip("torch"), pytest.importorskip("torchvision.models.detection")
    from torchvision.ops import MultiScaleRoIAlign

    class Pyramid(torch.nn.Module):
        out_channels = 8

        def __init__(self):
            super().__init__()
            self.fine, self.coarse = torch.nn.Conv2d(3, 8, 4, 4), torch.nn.Conv2d(8, 8, 2, 2)

        def forward(self, x):
            return {"0": self.fine(x), "1": self.coarse(self.fine(x))}

    torch.manual_seed(0)
    pool = {"featmap_names": ["0", "1"], "sampling_ratio": 2, "canonical_scale": 20, "canonical_level": 3}
    detector = detection.MaskRCNN(
        Pyramid(),
        min_size=64,
        max_size=64,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((12,), (28,)), ((0.5, 2),) * 2),
        rpn_pre_nms_top_n_test=30,
        rpn_post_nms_top_n_test=40,
        box_roi_pool=MultiScaleRoIAlign(output_size=3, **pool),
        box_head=detection.faster_rcnn.TwoMLPHead(72, 32),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(32, 4),
        box_score_thresh=0.28,
        box_detections_per_img=12,
        mask_roi_pool=MultiScaleRoIAlign(output_size=4, **pool),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 4),
    ).eval()
    model, names = tmp_path / "m.onnx", ["boxes", "labels", "scores", "masks"]
    pictures = np.random.default_rng(0).random((8, 3, 64, 64), "f")
    example = (torch.from_numpy(pictures[:1]),)
    torch.onnx.export(detector, example, model, opset_version=17, dynamo=False, input_names=["x"], output_names=names)

    assert octavo.json("inspect", model)["host_steps"] == 0
    counts = {len(assert_matches(octavo, model, {"x": x}, 1e-3)[0]) for x in (pictures[:1], pictures[1:2] * 4)}
    assert max(counts) > 1
    np.save(tmp_path / "pictures.npy", pictures * 4)
    # The proposals that a TopK has ranked change places, so the check is made before it.
    verdict = octavo.json("quantize", model, "-o", "q.onnx", "--data", "pictures.npy", "--method", "max")
    assert min(output["sqnr_db"] for output in verdict["outputs"].values()) > 25
    # The later stages are checked on the boxes that the float model chose.
    # The masks are checked before they are pasted into the picture.
    assert {"boxes", "scores"} < set(verdict["outputs"]) and "masks" not in verdict["outputs"]
    assert not any("does not cover" in warning for warning in verdict["warnings"])
    plan = octavo.json("inspect", "q.onnx", "--for", "h100")
    assert plan["host_steps"] == 0 and plan["int8_mac_share"] == 1
