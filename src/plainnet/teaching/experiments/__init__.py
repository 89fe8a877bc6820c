"""The reference experiments. Each module has `run(data: Path | None) -> Reproduction`."""
