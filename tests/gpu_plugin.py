"""The pytest plugin of `gpu_check`: take a share of the tests, skip missing libraries, and report at once."""

import random
import re
import time

import pytest

from tests.gpu_check import TALLY

_MISSING = re.compile(r"ModuleNotFoundError: No module named '(?!pcl_kernels|tests|benchmarks)([\w.]+)'")


def pytest_addoption(parser):
    parser.addoption("--share", default="0/1", metavar="I/N", help="run every Nth test, from the Ith")
    parser.addoption("--last-start", type=float, default=float("inf"), help="start no test after this time")


def _tell(outcome, count, detail=""):
    print(f"\n{TALLY} {outcome} {count} {detail}", flush=True)


def _skip_if_missing(report):
    if report.failed and (missing := _MISSING.search(str(report.longrepr))):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, f"needs {missing[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_if_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_if_missing((yield))


def pytest_collectreport(report):
    if not report.passed:
        _tell(
            "uncollected", 1, f"{report.nodeid}: {report.longrepr[2] if report.skipped else report.longrepr}"
        )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """In a fixed random order, so that a step which runs out of time has still sampled every file."""
    first, shares = map(int, config.getoption("--share").split("/"))
    random.Random(0).shuffle(items)
    items[:] = items[first::shares]


def pytest_collection_finish(session):
    _tell("chosen", len(session.items))


def pytest_runtest_protocol(item):
    return True if time.time() > item.config.getoption("--last-start") else None


def pytest_runtest_logreport(report):
    if report.skipped:
        _tell("skipped", 1, f"{report.nodeid}: {report.longrepr[2]}")
    elif report.failed:
        _tell("failed", 1, f"{report.nodeid}\n{report.longrepr}")
    elif report.when == "call":
        _tell("passed", 1)


def pytest_report_teststatus(report):
    """Without pytest's own dots."""
    return report.outcome, "", ""


def pytest_sessionfinish(session, exitstatus):
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:  # other shares may have some
        session.exitstatus = pytest.ExitCode.OK
