"""The FP16 baseline on a GPU: PyTorch, channels-last, compiled with its weights frozen, replayed as a CUDA graph."""

import statistics

import torch
import torch._inductor.config

WARMUP_CALLS = 5
REPLAYS = 101


def time_compiled_fp16(model: torch.nn.Module, shape: tuple[int, ...]) -> float:
    """The median milliseconds of a call."""
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    torch.set_grad_enabled(False)
    torch.compiler.reset()
    compiled = torch.compile(model.cuda().half().to(memory_format=torch.channels_last), dynamic=False)
    images = torch.randn(shape).to("cuda", torch.half, memory_format=torch.channels_last)
    for _ in range(WARMUP_CALLS):
        compiled(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled(images)
    start, stop = (torch.Event("cuda", enable_timing=True) for _ in range(2))

    def replay() -> float:
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop))

    return statistics.median(replay() for _ in range(REPLAYS))
