"""A real Triton server on the loopback address, and a client of its HTTP protocol, for the tests and the benchmarks.

The client is ours because tritonclient refuses to send most malformed requests.
"""

import http.client
import json
import math
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Where `make test-ci` puts NVIDIA's wheel.
INSTALLED = Path(__file__).parents[1] / ".venv/triton/pytriton/tritonserver/bin/tritonserver"
TRITONSERVER = Path(os.environ.get("TRITONSERVER", INSTALLED))

Arrays = dict[str, NDArray[Any]]
Json = dict[str, Any]


class Refused(Exception):
    """The server answered with an error."""


def type_name(array: NDArray[Any]) -> str:
    return array.dtype.name.upper().replace("FLOAT", "FP")


@dataclass
class Request:
    """A JSON header, and the bytes of the inputs that follow it."""

    header: Json
    data: list[bytes] = field(default_factory=list)

    @staticmethod
    def of(inputs: Arrays) -> "Request":
        entries = [
            {"name": name, "shape": x.shape, "datatype": type_name(x), "parameters": {"binary_data_size": x.nbytes}}
            for name, x in inputs.items()
        ]
        header = {"inputs": entries, "parameters": {"binary_data_output": True}}
        return Request(header, [x.tobytes() for x in inputs.values()])


class Client:
    """One connection, for one thread."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def close(self) -> None:
        self.connection.close()

    def call(self, path: str, request: Request | None = None) -> tuple[Json, bytes]:
        """The answer's JSON, and the bytes after it."""
        if request is None:
            self.connection.request("GET", f"/v2/{path}")
        else:
            header = json.dumps(request.header).encode()
            size = len(header) + sum(map(len, request.data))
            fields = {"Inference-Header-Content-Length": str(len(header)), "Content-Length": str(size)}
            self.connection.request("POST", f"/v2/{path}", [header, *request.data], fields)
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise Refused(json.loads(body)["error"] if body else response.reason)
        split = int(response.getheader("Inference-Header-Content-Length", len(body)))
        return json.loads(body[:split] or "{}"), body[split:]

    def infer(self, model: str, request: Request) -> Arrays:
        """The outputs, apart from those that went to shared memory."""
        header, data = self.call(f"models/{model}/infer", request)
        outputs, offset = {}, 0
        for entry in header["outputs"]:
            if "binary_data_size" in entry.get("parameters", {}):
                dtype = np.dtype(entry["datatype"].lower().replace("fp", "float"))
                values = np.frombuffer(data, dtype, math.prod(entry["shape"]), offset)
                outputs[entry["name"]] = values.reshape(entry["shape"])
                offset += values.nbytes
        return outputs


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    models: Path
    log: Path

    def client(self) -> closing[Client]:
        return closing(Client(self.port))

    def call(self, path: str, header: Json | None = None) -> Json:
        with self.client() as client:
            return client.call(path, None if header is None else Request(header))[0]

    def load(self, name: str, engine: Path, config: str = "") -> Json:
        """Loads a model, or loads it again, and gives its completed configuration."""
        (self.models / name / "1").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(engine, self.models / name / "1/model.octavo")
        (self.models / name / "config.pbtxt").write_text(f'backend: "octavo"\n{config}')
        self.call(f"repository/models/{name}/load", {})
        return self.call(f"models/{name}/config")

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(libraries: Path, folder: Path) -> Iterator[Server]:
    """Runs a server with no models yet. `libraries` holds libtriton_octavo.so, and `folder` takes its files."""
    for name in ("backends", "models"):
        (folder / name).mkdir()
    (folder / "backends/octavo").symlink_to(libraries.resolve())
    port, log = free_port(), folder / "server.log"
    command = [
        str(TRITONSERVER),
        f"--backend-directory={folder / 'backends'}",
        f"--model-repository={folder / 'models'}",
        "--model-control-mode=explicit",
        "--http-address=127.0.0.1",
        f"--http-port={port}",
        *(f"--allow-{service}=false" for service in ("grpc", "metrics", "sagemaker", "vertex-ai")),
    ]
    with log.open("w") as output:
        server = Server(subprocess.Popen(command, stdout=output, stderr=output), port, folder / "models", log)
    try:
        deadline = time.monotonic() + 60
        # The line is logged a moment before the port is open.
        while "Started HTTPService" not in log.read_text() or not is_listening(port):
            if server.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Triton did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield server
    finally:
        server.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.process.wait(60)
        server.process.kill()
    if server.process.wait() != 0:
        raise RuntimeError(f"Triton ended with the status {server.process.returncode}:\n{log.read_text()}")


def record_of(*command: object) -> Json:
    """The JSON record of one of Octavo's commands."""
    result = subprocess.run([*map(str, command), "--json", "-"], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return dict(json.loads(result.stdout))


def answer_of_run(program: Path, engine: Path, inputs: Arrays, folder: Path) -> Arrays:
    """What `octavo run` gives for the same inputs."""
    command = [program, "run", engine, "-o", folder / "outputs"]
    for index, (name, x) in enumerate(inputs.items()):
        np.save(folder / f"input{index}.npy", x)
        command += ["--input", f"{name}={folder / f'input{index}.npy'}"]
    outputs = record_of(*command)["outputs"]
    return {name: np.load(output["files"][0]) for name, output in outputs.items()}


def are_equal(actual: Arrays, expected: Arrays) -> bool:
    return actual.keys() == expected.keys() and all(np.array_equal(actual[name], expected[name]) for name in expected)
