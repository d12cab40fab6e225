import socket

import pytest
from pydantic import ValidationError

from lungops.quality import engine
from lungops.quality.catalog_suites import acquisition_suite
from lungops.quality.effects import Effect
from lungops.quality.shift_suites import Measurement, shift_suite
from lungops.quality.suite import Check, Suite
from lungops.settings.quality import QualitySettings


def pitch_suite(pitches):
    scans = [{"item": f"scan {i}", "pitch": pitch, "copied_in": None} for i, pitch in enumerate(pitches)]
    return acquisition_suite("a", scans, {"pitch": (0.5, 2)})


def test_missing_values_are_not_counted_and_long_lists_are_cut():
    finding = engine.validate(pitch_suite([None, 1.0, *[9.0] * 12])).findings[0]
    assert not finding.passed
    assert "12 of 13. scan 2 (9.0); " in finding.detail and "scan 11 (9.0); and 2 more." in finding.detail


def test_a_parameter_that_no_scan_has_is_not_reported_as_plausible():
    assert [check.name for check in pitch_suite([None]).checks] == ["scans_in_one_cohort"]


def test_a_crash_is_an_error_and_no_verdict():
    check = Check("sane", "ExpectColumnValuesToBeBetween", {"column": "x", "min_value": 0}, "Odd values")
    with pytest.raises(RuntimeError, match="the check sane crashed"):
        engine.validate(Suite("text for numbers", [{"item": "1", "x": "one"}], [check]))


@pytest.mark.parametrize(
    ("size", "noise", "verdict"), [(0.3, 0.1, "stable"), (0.31, 0.1, "shifted"), (0.5, 0.6, "too_few")]
)
def test_a_shift_exceeds_both_threshold_and_chance(size, noise, verdict):
    measurement = Measurement("label", "stage", 50, 50, Effect(size, noise), "")
    validation = engine.validate(shift_suite("b against a", [measurement], 0.3))
    assert measurement.verdict(validation.findings[0].passed, 0.3) == verdict
    assert str(size) in validation.html and f"at most {max(noise, 0.3)}" in validation.html


def test_no_connection_or_file_is_made_whatever_the_environment_says(monkeypatch, tmp_path):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: attempts.append(address))
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    engine.context.cache_clear()
    assert engine.validate(pitch_suite([1.0])).findings[0].passed
    assert engine.context().config.analytics_enabled is False
    assert not attempts and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("ranges", "message"), [({"kv": (80, 140)}, "Did you mean 'kvp'"), ({"kvp": (140, 80)}, "lower limit first")]
)
def test_wrong_ranges_are_refused(ranges, message):
    with pytest.raises(ValidationError, match=message):
        QualitySettings(ranges=ranges)
