"""The Slurm executor. The slow tests start a real one-node Slurm on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mlsctl.errors import MlsctlError, StoppedError
from mlsctl.runs.store import list_runs
from mlsctl.studies import slurm as executor
from mlsctl.studies.resources import Resources
from tests.conftest import QUICK
from tests.studies.processes import epochs_done, reproducing, wait_for

SCRIPT = Path(__file__).parents[2] / "scripts" / "start_slurm.sh"
STUDY = ["mls-table6", "--data", "demo", "--executor", "slurm", *QUICK]


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


@pytest.fixture(scope="module")
def slurm():
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs root and Debian's slurm-wlm")
    # A socket's path must be short, so this is not under pytest's own folder.
    with TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        with socket.create_server(("127.0.0.1", 0)) as free:
            patch.setenv("SLURM_PORT", str(free.getsockname()[1]))
        patch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        subprocess.run([SCRIPT, "start", home], check=True)
        yield
        subprocess.run([SCRIPT, "stop", home], check=True)


@pytest.mark.slow
def test_jobs_outlive_the_terminal_a_time_limit_and_a_preemption(slurm, prepared):
    command = [*STUDY, "--epochs", 60, "--json"]
    with reproducing(prepared, *command):
        wait_for(lambda: epochs_done(prepared, "LS+VS") and epochs_done(prepared, "MLS"))
    first, _ = run("squeue", "-h", "--array", "--sort=i", "-o%i")
    run("scancel", "--batch", "--signal=USR2", first)  # What Slurm sends as the time runs out.
    wait_for(lambda: run("squeue", "-h", f"--jobs={first}", "-o%T") == ["PENDING"])
    run("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    wait_for(
        lambda: (
            [each.outcome.status for each in list_runs(prepared.workspace)] == ["interrupted"] * 2
        )
    )

    result = prepared("reproduce", *command)
    assert "Following 2 job(s)" in result.err
    assert "Submitted" not in result.err
    assert [each["status"] for each in result.json["runs"]] == ["finished"] * 2
    for file in prepared.home.rglob("*"):
        assert file.suffix != ".pkl"
        assert file.is_dir() or str(prepared.home).encode() not in file.read_bytes(), file
    for requeued in result.json["runs"]:
        prepared("remove", requeued["name"], "--yes")
        options = ["--smoothing", requeued["smoothing"], "--epochs", 60, *QUICK]
        unbroken = prepared("train", *options, "--json").json
        assert unbroken["weights_sha256"] == requeued["weights_sha256"]


@pytest.mark.slow
def test_ctrl_c_leaves_the_jobs_and_cancelled_ones_are_saved_and_stay_cancelled(slurm, prepared):
    command = [*STUDY, "--epochs", 100_000, "--jobs", 1, "--json"]
    with reproducing(prepared, *command) as study:
        wait_for(lambda: epochs_done(prepared, "LS+VS"))
        study.send_signal(signal.SIGINT)
        cancel = study.communicate()[1].split("To end them: ")[1].split()
    assert sorted(run("squeue", "-h", "--array", "-o%T")) == ["PENDING", "RUNNING"]
    with reproducing(prepared, *command) as study:
        next(line for line in study.stderr if line.startswith("Started"))
        run(*cancel)
        runs = json.load(study.stdout)["runs"]
        assert study.wait() == 1
    assert all("cancelled" in each["error"] for each in runs)
    assert [each.outcome.status for each in list_runs(prepared.workspace)] == ["interrupted"]
    assert run("squeue", "-h") == []


@pytest.mark.slow
def test_a_job_that_finished_unwatched_is_reported_and_cleared_away(slurm, prepared):
    (prepared.home / "one.yaml").write_text("variants: MLS")
    command = [prepared.home / "one.yaml", "--executor", "slurm", "--epochs", 1, *QUICK]
    with reproducing(prepared, *command) as study:
        next(line for line in study.stderr if line.startswith("Submitted"))
    wait_for(lambda: not run("squeue", "-h"))
    assert "1 done already" in prepared("reproduce", *command).err
    assert not [*prepared.home.glob("*/slurm/*")]


@pytest.mark.slow
def test_a_job_has_the_users_code_as_it_was_when_submitted(slurm, prepared):
    code = prepared.home / "my.py"
    code.write_text("def f(step): step.log('one', 1); return step.smoothed(step.logits())")
    (prepared.home / "one.yaml").write_text("arms: {mine: {loss: my.py:f}}")
    command = [prepared.home / "one.yaml", "--executor", "slurm", "--epochs", 1, *QUICK]
    with reproducing(prepared, *command) as study:
        next(line for line in study.stderr if line.startswith("Submitted"))
        code.unlink()
    wait_for(lambda: not run("squeue", "-h"))
    [done] = list_runs(prepared.workspace)
    assert (done.status, done.history.training()[0].logged) == ("finished", {"one": 1.0})


@pytest.mark.slow
def test_a_refused_submission_leaves_nothing_behind(slurm, prepared):
    (prepared.home / "cluster.yaml").write_text("partition: absent")
    message = prepared.refuses("reproduce", *STUDY, "--resources", prepared.home / "cluster.yaml")
    assert "invalid partition" in message
    assert not [*prepared.home.rglob("*.pkl"), *prepared.workspace.root.glob("slurm/*")]


@pytest.mark.slow
def test_a_users_slurm_variables_neither_hide_nor_change_the_jobs(slurm, prepared, monkeypatch):
    resources = prepared.home / "cluster.yaml"
    resources.write_text("partition: main\nsbatch: {exclusive: true, hold: false}")
    (prepared.home / "one.yaml").write_text("variants: MLS")
    command = [prepared.home / "one.yaml", "--executor", "slurm", "--epochs", 1, *QUICK]
    for name, value in {
        "SQUEUE_PARTITION": "urgent",
        "SQUEUE_STATES": "FAILED",
        "SQUEUE_USERS": "nobody",
        "SBATCH_JOB_NAME": "mine",
        "SBATCH_PARTITION": "absent",
        "SBATCH_ARRAY_INX": "5-6",
    }.items():
        monkeypatch.setenv(name, value)
    [found] = prepared("reproduce", *command, "--resources", resources, "--json").json["runs"]
    assert found["status"] == "finished"


# Two clusters, whose jobs wait for ever. A real pair would need an accounting database.
TWO_CLUSTERS = r"""#!/bin/bash
cluster=${SLURM_CLUSTERS:-$LOGIN}
for word; do [[ $word == --clusters=* ]] && cluster=${word#*=} && named=1; done
[[ $named && $DATABASE == down ]] && echo "error: no database" >&2 && exit 1
case ${0##*/} in
    scontrol) echo "ClusterName = $cluster" ;;
    sinfo) echo "main* (null)" ;;
    squeue)
        [[ $named ]] && echo "CLUSTER: $cluster"
        [[ $SQUEUE_PARTITION ]] || cat "$0.$cluster" 2>/dev/null ;;
    sbatch)
        option() { sed -n "s/^#SBATCH --$1=//p" "$2"; }
        cluster=${SLURM_CLUSTERS:-${SBATCH_CLUSTERS:-$(option clusters "$1")}}
        name=${SBATCH_JOB_NAME:-$(option job-name "$1")}
        echo "$name N/A 7 PENDING" >>"${0%/*}/squeue.${cluster:-$LOGIN}"
        echo "Submitted batch job 7" ;;
esac
exit 0
"""


@pytest.fixture
def submit(prepared, monkeypatch):
    """Runs a study on `TWO_CLUSTERS` from `here`, and leaves once it is following the jobs."""
    folder = prepared.home / "bin"
    folder.mkdir()
    for name in ("sbatch", "scontrol", "sinfo", "squeue", "srun"):
        (folder / name).write_text(TWO_CLUSTERS)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LOGIN", "here")

    def leave(*_):
        raise StoppedError("Left.")

    monkeypatch.setattr(executor, "follow", leave)
    study, resources = prepared.home / "one.yaml", prepared.home / "cluster.yaml"
    study.write_text("variants: MLS")

    def submit(text=""):
        resources.write_text(text)
        return prepared.run("reproduce", study, "--executor", "slurm", "--resources", resources).err

    return submit


@pytest.mark.parametrize(
    ("text", "variables", "cluster"),
    [
        ("sbatch: {clusters: there}", {}, "there"),
        ("sbatch: {cluster: there}", {"SLURM_CLUSTERS": "here"}, "there"),
        ("", {"SBATCH_CLUSTERS": "there"}, "there"),
        ("", {"SQUEUE_PARTITION": "other", "SBATCH_JOB_NAME": "mine", "DATABASE": "down"}, "here"),
    ],
)
def test_jobs_are_looked_for_where_they_went(
    submit, prepared, monkeypatch, text, variables, cluster
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "Submitted 1 job" in submit(text)
    assert os.environ.items() >= variables.items()
    assert "Following 1 job" in submit("")
    [queue] = prepared.home.glob("bin/squeue.*")
    assert (queue.suffix, len(queue.read_text().splitlines())) == (f".{cluster}", 1)
    assert list(prepared.home.rglob("*.pkl"))


def test_jobs_on_a_cluster_that_cannot_be_asked_are_left_alone(submit, prepared, monkeypatch):
    submit()
    files = sorted(prepared.home.glob("*/slurm/**/*"))
    monkeypatch.setenv("LOGIN", "there")
    monkeypatch.setenv("DATABASE", "down")
    assert "Cannot tell what became of the jobs" in submit()
    assert sorted(prepared.home.glob("*/slurm/**/*")) == files


@pytest.mark.parametrize(
    ("option", "value", "written"),
    [
        ("exclusive", "true", ["--exclusive"]),
        ("exclusive", True, ["--exclusive"]),
        ("exclusive", "Yes", ["--exclusive"]),
        ("exclusive", "false", []),
        ("exclusive", "user", ["--exclusive=user"]),
        ("nice", "1", ["--nice=1"]),
        ("kill-on-invalid-dep", "true", ["--kill-on-invalid-dep=yes"]),
        ("kill-on-invalid-dep", "no", ["--kill-on-invalid-dep=no"]),
        ("wait-all-nodes", "false", ["--wait-all-nodes=0"]),
    ],
)
def test_booleans_are_written_as_sbatch_reads_them(tmp_path, option, value, written):
    from submitit.slurm.slurm import _make_sbatch_string

    resources = Resources.parse({"sbatch": {option: value}})
    script = _make_sbatch_string("true", tmp_path, **resources.for_submitit("USR2"))
    assert [word for word in script.split() if word.startswith(f"--{option}")] == written


def test_resources_become_sbatch_options(tmp_path):
    from submitit.slurm.slurm import _make_sbatch_string

    (tmp_path / "cluster.yaml").write_text(
        "partition: gpu\ntime: 12:00:00\ngpus: 2\nmem: 32G\nwarning_seconds: 300\nfolder: logs\n"
        "setup: module load cuda\nsbatch: {mail-user: a@example.org, exclusive: }"
    )
    resources = Resources.load(tmp_path / "cluster.yaml")
    script = _make_sbatch_string("true", tmp_path, **resources.for_submitit("USR2"))
    assert {
        "#SBATCH --partition=gpu",
        "#SBATCH --time=12:00:00",
        "#SBATCH --gpus-per-node=2",
        "#SBATCH --mem=32G",
        "#SBATCH --signal=B:USR2@300",
        "#SBATCH --mail-user=a@example.org",
        "#SBATCH --exclusive",
        "#SBATCH --requeue",
        "module load cuda",
    } <= set(script.splitlines())
    assert resources.folder == tmp_path / "logs"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"partiton": "gpu"}, "Did you mean 'partition'"),
        ({"account": "a\nb"}, "one line"),
        ({"sbatch": {"job-name": "mine"}}, "sets this option itself"),
        ({"setup": "#SBATCH --clusters=there"}, "under `sbatch`"),
        ({"sbatch": {"job": "mine"}}, "sets this option itself"),
        ({"sbatch": {"parsable": "true"}}, "could not follow"),
        ({"sbatch": {"requeue": "false"}}, "max_requeues"),
        ({"sbatch": {"clusters": None}}, "take a name"),
        ({"sbatch": {"exclusive": "a\nb"}}, "'sbatch.exclusive' cannot be .* one line"),
        ({"sbatch": {"--gres": "gpu:1"}}, "long name"),
    ],
)
def test_a_mistake_in_the_resources_is_explained(values, message):
    with pytest.raises(MlsctlError, match=message):
        Resources.parse(values)


@pytest.mark.parametrize(
    ("partition", "expected"), [(None, False), ("cpu", False), ("a100", True), ("cpu,a100", True)]
)
def test_gpus_are_looked_for_in_the_chosen_partition(monkeypatch, partition, expected):
    monkeypatch.setattr(executor, "local_cluster", lambda: "here")
    monkeypatch.setattr(executor, "_ask", lambda *_: "cpu* (null)\na100 gpu:a100:4(S:0-1)\n")
    assert executor.has_gpus(partition, "here") == expected
