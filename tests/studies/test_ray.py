"""Tests experiments on a real Ray cluster: a head with no CPUs and two workers, on loopback."""

import os
import threading
import time

import populace
import psutil
import pytest
from conftest import POND, command
from fake_server import Server
from polars.testing import assert_frame_equal

pytestmark = pytest.mark.alone
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
TRIAL = f"""format = 1
world = '{POND}'
warm_up = 5
ticks = 12
seeds = 2
[arms.control]
[arms.gift]
interventions.gift = {{ share = 0.3, effects = ['energy += 20'] }}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    import ray
    from ray.cluster_utils import Cluster

    # Without this file, Ray asks the clouds' metadata services even when statistics are off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    node = {"node_ip_address": "127.0.0.1", "include_dashboard": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        nodes = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0})
        try:
            workers = [nodes.add_node(resources={"seat": 1}, **node) for _ in range(2)]
            ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
            patch.undo()
            yield nodes, workers
        finally:
            ray.shutdown()
            nodes.shutdown()


def both(folder, text, ray, **flags):
    (folder / "trial.toml").write_text(text)
    flags = {"mind": "rules", "progress": False} | flags
    remote = populace.experiment(folder / "trial.toml", out=folder / "ray", ray=ray, **flags)
    flags.pop("checkpoint_every", None)
    return remote, populace.experiment(folder / "trial.toml", out=folder / "local", **flags)


def test_it_gives_the_local_runners_digests_and_names_a_failure(cluster, tmp_path):
    broken = "[arms.broken]\ninterventions.x.effects = ['energy = 1 / (tick - 6)']"
    with Server() as server:
        flags = {"mind": "hybrid", "model": server.url, "budget": 3000}
        remote, local = both(tmp_path, TRIAL + broken, populace.Ray(resources={"seat": 1}), **flags)
    assert_frame_equal(remote.outcomes.drop("error"), local.outcomes.drop("error"))
    assert remote.runs["status"].to_list() == ["complete", "complete", "failed"] * 2
    assert remote.runs["error"].drop_nulls().str.contains("division by zero").all()
    assert not list(remote.path.rglob(".*unfinished"))


def test_a_run_goes_on_from_its_checkpoint_when_its_worker_is_killed(cluster, tmp_path, caplog):
    nodes, workers = cluster
    raylet = psutil.Process(workers[0].all_processes["raylet"][0].process.pid)
    seen = {}

    def kill():
        """Kills the first worker, once the driver has a checkpoint of that worker's run."""
        while not seen and raylet.is_running():
            time.sleep(0.02)
            for process in raylet.children(recursive=True):
                try:
                    only = [
                        word[7:] for word in process.cmdline() if word.startswith("--only=runs/")
                    ]
                    run = populace.open(tmp_path / "ray" / only[0])
                except (psutil.Error, IndexError, populace.PopulaceError):
                    continue
                if 5 < run.tick < 400:
                    part = (
                        run.path / "events" / run.manifest["tables"]["events"]["parts"][-1]["file"]
                    )
                    seen.update(run=only[0], part=part, stamp=part.stat().st_mtime_ns)
                    for target in (process.parent(), process):
                        target.kill()
                    return nodes.remove_node(workers[0], allow_graceful=False)

    threading.Thread(target=kill, daemon=True).start()
    text = TRIAL.replace("seeds = 2", "seeds = 1")
    remote, local = both(
        tmp_path, text, populace.Ray(), agents=1000, ticks=600, checkpoint_every=50
    )
    assert f"{seen['run']} goes on from its last checkpoint" in caplog.text
    assert seen["part"].stat().st_mtime_ns == seen["stamp"]
    assert remote.status == "complete"
    assert_frame_equal(remote.outcomes, local.outcomes)
    assert command("replay", remote.path / seen["run"]).returncode == 0
