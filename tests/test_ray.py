"""The Ray examples, on a local cluster. It gets a network of its own, with nothing but loopback."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import legato
import numpy as np
import pytest
import soundfile
from harness import assert_same
from test_examples import ROOT, SILERO

ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def check_recordings(folder):
    from ray_recordings import Scorer, score

    for number, kind in enumerate(["wav", "flac", "ogg"] * 2):
        time = np.arange(8000 * (number + 1)) / 16000
        soundfile.write(folder / f"{number}.{kind}", 0.3 * np.sin(900 * time + 40 * np.sin(30 * time)), 16000)
    (folder / "notes.txt").write_text("not a recording")
    local = Scorer(legato.compile(SILERO, constants={"sr": 16000}, state="auto"))
    expected = {str(path): local({"path": path, "bytes": path.read_bytes()})["speech"] for path in folder.glob("?.*")}
    assert len(set(expected.values())) == 6
    assert score(str(SILERO), str(folder)) == expected


def check_streams():
    import ray
    from ray_streams import Shard

    program = legato.compile(SILERO, constants={"sr": 16000}, state="auto", threads=1)
    shard, local, rng, killed = Shard(program), {}, np.random.default_rng(0), set()
    for step in range(100):
        oldest = step // 20
        names = [f"call {number}" for number in oldest + rng.permutation(5)[:3]]
        shard.end(f"call {oldest - 1}")
        inputs = {"input": rng.uniform(-0.5, 0.5, (3, 1, 576)).astype(np.float32)}
        streams = [local.setdefault(name, program.stream()) for name in names]
        assert_same(shard.step(names, inputs), program.run_streams(streams, inputs))
        if step in (10, 32, 80):  # Before the first snapshot, at one, and between two.
            killed.add(process := ray.get(shard.worker.__ray_call__.remote(lambda _: os.getpid())))
            os.kill(process, signal.SIGKILL)
    assert len(killed) == 3
    assert "call 0" not in shard.snapshots


@pytest.mark.unsanitized
def test_examples(tmp_path):
    if subprocess.run([*ALONE, "true"], check=False).returncode != 0:
        pytest.skip("this machine cannot make a private network")
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "examples"])),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or it would look for its outside address.
    }
    line = ["sh", "-c", 'ip link set lo up && "$@"', "sh", sys.executable, __file__, tmp_path]
    subprocess.run([*ALONE, *line], env=os.environ | variables, check=True, timeout=300)


if __name__ == "__main__":
    import ray

    with tempfile.TemporaryDirectory() as scratch:
        ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=200 << 20, _temp_dir=scratch)
        check_recordings(Path(sys.argv[1]))
        check_streams()
        ray.shutdown()
