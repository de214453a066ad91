"""Keeping a model right in service: filters that follow measurements, backtests and alarms."""
