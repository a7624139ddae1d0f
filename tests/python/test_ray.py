"""pb.ray on a cluster of two nodes, on loopback. Its workers can find no compiler."""

import collections
import json
import os
import re
import signal
import socket
import sys
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import pb
import pb.ray

TABLE = np.random.default_rng(0).standard_normal((1000, 4), np.float32)


def embedding(rows):
    """The mean of some rows of the table."""
    graph = pb.Graph()
    rows = graph.dim("rows", *rows) if isinstance(rows, tuple) else rows
    ids = graph.input("ids", "i64", [rows, graph.dim("length", 1, 4, 8)])
    found = pb.ops.gather(graph.weight("table", TABLE), ids)
    graph.output("mean", pb.ops.reduce_mean(found, [1], keepdims=0))
    return pb.compile(graph)


@pytest.fixture(scope="module")
def programs():
    graph = pb.Graph()
    graph.output("y", pb.ops.reduce_sum(graph.input("x", "f32", [4]), keepdims=0))
    return embedding((1, 8, 16)), embedding(7), pb.compile(graph)


@pytest.fixture(scope="module")
def ray(programs):
    """Ray's sockets need a short path. Without a file that names the cluster's provider, it asks
    the clouds' metadata services, even with its statistics off."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        settings = {
            "HOME": home,
            "PATH": str(Path(sys.executable).parent),
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it to loopback
            # By default its workers yield to other tests, and a proxy has 5 s to start.
            "RAY_worker_niceness": "0",
            "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "120",
            "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "120",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        import ray
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 << 20}
        cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            ray.init(cluster.address, log_to_driver=False)
            assert [each["NodeManagerAddress"] for each in ray.nodes()] == ["127.0.0.1"] * 2
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_a_program_without_rows_is_refused(programs):
    with pytest.raises(pb.Error, match="same first axis"):
        pb.ray.predict(None, programs[2])


def test_every_row_comes_once_though_a_worker_is_killed(ray, programs, tmp_path):
    count, mark = 1000, tmp_path / "killed"

    def with_ids(batch):
        if 500 in batch["id"] and not mark.exists():
            mark.write_text(sys.modules["ray"].get_runtime_context().get_actor_id() or "no actor")
            os.kill(os.getpid(), signal.SIGKILL)
        return batch | {"ids": np.stack([batch["id"], batch["id"] // 2], 1)}

    # Ray fuses the two stages, so the kill is of the process that holds the program.
    rows = ray.data.range(count, override_num_blocks=20).map_batches(
        with_ids, num_cpus=1, batch_size=50
    )
    pool = ray.data.ActorPoolStrategy(size=3)
    found = pb.ray.predict(rows, programs[1], batch_size=50, compute=pool).take_all()
    assert mark.read_text() != "no actor"
    assert collections.Counter(row["id"] for row in found) == dict.fromkeys(range(count), 1)
    for row in found:
        np.testing.assert_allclose(row["mean"], TABLE[row["ids"]].mean(0), atol=1e-6)


def test_a_deployment_answers_concurrent_requests(ray, programs):
    from ray import serve

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    handle = serve.run(pb.ray.deployment(programs[0], num_replicas=2))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(ids):
        try:
            with opener.open(
                f"http://127.0.0.1:{port}", json.dumps({"ids": ids}).encode()
            ) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            return json.load(error) | {"status": error.code}

    try:
        requests = [list(range(i, i + 1 + i % 3)) for i in range(120)]
        pending = [handle.remote({"ids": np.int64(ids)}) for ids in requests]
        with ThreadPoolExecutor(16) as threads:
            answers = list(threads.map(post, [[5000], "text", *requests]))
        for ids, direct, posted in zip(requests, pending, answers[2:], strict=True):
            for answer in direct.result(), posted:
                np.testing.assert_allclose(answer["mean"], TABLE[ids].mean(0), atol=1e-6)
        assert [answer["status"] for answer in answers[:2]] == [400, 400]
        assert "out of range" in answers[0]["error"]
    finally:
        serve.shutdown()


def test_the_manuals_example(ray, root, tmp_path, monkeypatch):
    import pyarrow.parquet
    from ray import serve

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)  # for this process alone, which compiles
    model = """<ir_version: 9, opset_import: ["": 18]>
        negate (float[batch] image) => (float[batch] y) { y = Neg(image) }"""
    onnx.save(onnx.parser.parse_model(model), "model.onnx")
    pyarrow.parquet.write_to_dataset(pyarrow.table({"image": TABLE[:, 0]}), "rows")
    names = {"folder": str(tmp_path / "rows"), "image": np.float32(3)}
    serve.start(proxy_location="Disabled")
    try:
        exec(re.search(r"```python\n(.*?)```", (root / "docs/ray.md").read_text(), re.S)[1], names)
    finally:
        serve.shutdown()
    assert names["answer"]["y"] == -3
    assert sorted(-row["y"] for row in names["results"].take_all()) == sorted(TABLE[:, 0])
