"""Forecasts of many series. It stands above the ordinary fit, which it gives tables of windows."""
