"""Who is waited for, on a clock of the test's own."""

import types

import pytest

from crews_jax.live import collator


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(collator, "time", clock := types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now))
    return clock


def after(windows, k, number):
    windows.add(k, {number: "z"} if number >= windows.first else {}, number + 1, False)
    return [(number, list(features)) for number, features in windows.closed()]


def test_a_silent_receiver_costs_one_deadline_and_may_come_back(clock):
    windows = collator.Collator({0: "a", 1: "b"}, 0.5, print)
    assert after(windows, 1, 10) == [] and after(windows, 0, 10) == [(10, [1, 0])]
    assert after(windows, 0, 11) == []
    clock.now += 0.6
    assert after(windows, 0, 12) == [(11, [0]), (12, [0])]
    assert after(windows, 1, 12) == []
    assert after(windows, 0, 13) == [] and after(windows, 1, 13) == [(13, [0, 1])]


def test_a_clock_that_ran_ahead_does_not_outlast_its_receiver(clock):
    windows, answered = collator.Collator({0: "a", 1: "ahead"}, 0.5, print), []
    after(windows, 1, 9000)
    for number in range(1, 41):
        clock.now += 1
        answered += after(windows, 0, number)
    assert answered[-2:] == [(39, [0]), (40, [0])]
