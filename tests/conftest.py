import os
import signal
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.chat_server import ChatServer

TESTS = Path(__file__).parent

SLOW_FILES = [
    "bulk/test_crashes.py",
    "batch/test_interruptions.py",
    "cli/test_operator_loop.py",
    "clients/*",
    "dialects/test_real_world.py",
    "documents/test_on_ray.py",
    "local/*",
    "providers/test_real_servers.py",
    "ray/*",
    "runtime/test_typing.py",
    "training/*",
    "web/*",
]
"""A quick run does not even import them, as some load torch or Ray."""

SLOW_TESTS = [
    "test_a_bad_byte_in_utf8_is_refused_with_its_place",
    "test_a_batch_that_is_refused_for_its_size_goes_in_smaller_ones",
    "test_a_dressed_value_comes_back_untouched",
    "test_a_jobs_life",
    "test_a_late_row_reaches_the_backup_in_the_next_run",
    "test_a_later_run_changes_no_figure_of_an_earlier_one",
    "test_a_list_is_exact_or_falls_back",
    "test_a_model_that_slips_at_the_cuts_makes_no_wrong_list",
    "test_a_page_that_would_take_too_long_is_refused",
    "test_a_run_with_nothing_settled_still_has_a_report",
    "test_a_submission_that_is_not_taken_is_tried_again_and_then_given_up",
    "test_a_terminal_gets_a_live_bar",
    "test_a_value_is_found_anywhere_in_a_long_text",
    "test_a_wrong_file_names_the_cause",
    "test_agrees_with_the_public_verdicts",
    "test_all_ways_leave_the_same_attempts",
    "test_an_agent_runs",
    "test_an_item_across_two_scans_is_kept_or_the_call_falls_back",
    "test_an_outage_is_neither_a_regression_nor_a_pass",
    "test_another_bound_sends_nothing_and_queues_nothing",
    "test_base_url_is_taken_as_people_write_it",
    "test_calibrate_then_run",
    "test_chance_is_told_from_a_fall",
    "test_commands_print_what_is_shown",
    "test_corrections_outlive_every_change",
    "test_each_amount_is_read_under_its_own_header",
    "test_each_continuation_and_patch_is_a_round_and_is_paid_for_once",
    "test_every_proper_prefix_is_truncated",
    "test_every_recording_is_read_as_expected",
    "test_examples_run",
    "test_few_public_schemas_hold_a_slip",
    "test_it_answers_new_rows_and_abstains_as_taught",
    "test_listing_and_deciding",
    "test_objects_decorators_and_proxies",
    "test_ocr_reads*",
    "test_pending_rows_are_explained_by_their_cause",
    "test_pending_rows_are_in_no_share",
    "test_rates_hold_and_waiting_is_no_latency",
    "test_ray_gives_the_same_answers",
    "test_schemas_that_would_explode_are_refused",
    "test_snapshots_grow_to_the_value_however_the_reply_is_split",
    "test_sync_async_and_streamed_calls_agree",
    "test_ten_thousand_calls*",
    "test_the_bound_is_broken_by_at_most_one_calibration_in_twenty",
    "test_the_command_from_no_set_to_a_failed_gate",
    "test_the_command_writes_its_table_and_sends_nothing_the_second_time",
    "test_the_example_service",
    "test_the_fast_path_agrees_with_the_scanner",
    "test_the_first_screen*",
    "test_the_printed_command_gives_a_table_and_spares_what_was_there",
    "test_the_public_files_hold*",
    "test_the_strongest_mode_comes_first",
    "test_unanswered_and_failed_lines_stay_pending_for_the_next_run",
    "test_values_survive_the_round_trip",
]
"""Besides those that are marked where they stand."""

_ports_used = set()


def pytest_configure():
    # An ignored signal, as under nohup, would stay ignored in the commands that tests start. A handled one does not.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if name == "SIGINT" else lambda *_: None)
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):  # torch would take every core in each
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // int(workers))))


def pytest_ignore_collect(collection_path, config):
    is_quick = config.getoption("markexpr") == "not slow"
    return (
        True if is_quick and _is_slow(collection_path / "*" if collection_path.is_dir() else collection_path) else None
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _is_slow(item.path) or any(fnmatch(item.originalname, pattern) for pattern in SLOW_TESTS):
            item.add_marker(pytest.mark.slow)


def _is_slow(path):
    return path.is_relative_to(TESTS) and any(fnmatch(path.relative_to(TESTS).as_posix(), each) for each in SLOW_FILES)


@pytest.fixture(scope="session")
def shared():
    """The public test sets, which live beside the checkout."""
    folder = TESTS.parents[1] / "shared"
    if not folder.is_dir():
        pytest.skip("the public test sets are absent")
    return folder


@pytest.fixture
def server():
    # What an endpoint rejects is remembered by its address, so no two tests may share a port.
    while (server := ChatServer()).server_port in _ports_used:
        server.server_close()
    _ports_used.add(server.server_port)
    with server:
        yield server


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "surefit.db"


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr("surefit.decide.rules.FIRST_BACKOFF", 0.001)
