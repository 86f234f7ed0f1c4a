"""The parts of map_video. They need PyAV, so the package imports them only at the first call."""

try:
    import av  # noqa: F401
except ImportError as cause:
    raise ImportError(f"map_video needs PyAV ({cause}): pip install 'cubatch[video]'") from None
