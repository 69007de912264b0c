"""Hosts that are large, untidy or locked down.

These scripts change the whole machine, and the last cannot be undone. So they have a boot of their
own, and run in the order in which they are written.
"""

import json
from pathlib import Path

import pytest

from built import built_programs
from guest.machine import Machine
from harness.outputs import Report
from measuring import assert_one_error

PRELUDE = Path(__file__).with_name("prelude.sh").read_text()
ONLINE = "echo {1} >/sys/devices/system/cpu/cpu{0}/online\n".format
PARANOID = "echo {} >/proc/sys/kernel/perf_event_paranoid\n".format
LOCKDOWN = "echo {} >/sys/kernel/security/lockdown\n".format

WATCH_CGROUP = "mkdir -p /sys/fs/cgroup/pinned\nattach cpu --cgroup /sys/fs/cgroup/pinned -f json\n"
SPIN_ON_CPU_3 = "sleep 3\nin_cgroup pinned taskset 8 spinners 1 1000\ndetach\n"
AS_NOBODY = "chmod 777 .\nwith_bpf_caps bpfprof wall -o out.json -- phases 400\ncat out.json >&3\n"
DOCTOR = "bpfprof doctor -f json >&3\n"

SCRIPTS = {
    "sparse": ONLINE(1, 0) + ONLINE(2, 0) + "launch wall -f json -- taskset 8 phases 400",
    "offline at the start": ONLINE(3, 0) + WATCH_CGROUP + ONLINE(3, 1) + SPIN_ON_CPU_3,
    "cycled": WATCH_CGROUP + ONLINE(3, 0) + ONLINE(3, 1) + SPIN_ON_CPU_3,
    "no BTF": "unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf && bpfprof cpu -a -d 1' >&3",
    "paranoid": PARANOID(3) + "with_bpf_caps bpfprof cpu -a -d 1 >&3",
    "paranoid doctor": "with_bpf_caps " + DOCTOR,
    "two capabilities": PARANOID(2) + AS_NOBODY,
    "integrity": "mount -t securityfs none /sys/kernel/security\n" + LOCKDOWN("integrity")
                 + "launch wall -f json -- phases 400",
    "confidentiality": LOCKDOWN("confidentiality") + "bpfprof offcpu -a -d 1 >&3",
    "confidentiality doctor": DOCTOR,
}


@pytest.fixture(scope="module")
def results():
    machine = Machine("6.1", cpus=4, memory_mib=2048, kernel_arguments="possible_cpus=512")
    commands = ["cat /sys/devices/system/cpu/possible"]
    boot = machine.run(commands + [PRELUDE + script for script in SCRIPTS.values()],
                       built_programs())
    assert "Call Trace:" not in boot.kernel_log, boot.kernel_log
    return dict(zip(["possible", *SCRIPTS], boot.results, strict=True))


def report_of(result):
    assert result.status == 0, result.stderr
    return Report(result.stdout)


def assert_whole_profile(result):
    report = report_of(result)
    assert report.function("compute")["total_cpu_ns"] > 0
    assert report.function("doze")["total_wait_ns"] >= 380e6
    assert report.function("main")["total_ns"] >= report.function("all_phases")["total_ns"]
    return report


def findings_of(result):
    assert result.status == 1, result.stderr
    return {row["name"]: row for row in json.loads(result.stdout)["checks"]}


def test_512_cpus_with_gaps_among_those_online(results):
    assert results["possible"].stdout == "0-511\n"
    assert_whole_profile(results["sparse"])


@pytest.mark.parametrize("script", ["offline at the start", "cycled"])
def test_a_cpu_that_comes_online_is_sampled(results, script):
    report = report_of(results[script])
    assert "spin" in report.function_names
    assert report["quality"]["sampled_cpu_ns"] > 0.2 * report["quality"]["exact_cpu_ns"]


def test_missing_btf_is_named(results):
    assert_one_error(results["no BTF"], 1, "BTF", "CONFIG_DEBUG_INFO_BTF")


def test_debians_paranoid_level_is_named(results):
    assert_one_error(results["paranoid"], 1, "perf_event_paranoid is 3", "perf_event_paranoid=2")
    finding = findings_of(results["paranoid doctor"])["perf events"]
    assert finding["status"] == "missing" and "cpu" in finding["needed_by"].split(", ")


def test_two_capabilities_are_enough(results):
    report = assert_whole_profile(results["two capabilities"])
    assert [text for text in report["quality"]["warnings"] if "kernel addresses are hidden" in text]


def test_lockdown_for_integrity_is_no_obstacle(results):
    assert_whole_profile(results["integrity"])


def test_lockdown_for_confidentiality_is_named(results):
    assert_one_error(results["confidentiality"], 1, "lockdown")
    assert "lockdown" in findings_of(results["confidentiality doctor"])["BPF"]["detail"]
