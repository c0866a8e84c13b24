"""Sizes for people to read."""


def readable_size(size_bytes: int) -> str:
    if size_bytes >= 10**9:
        return f"{size_bytes / 10**9:.1f} GB"
    return f"{size_bytes / 10**6:.{0 if size_bytes >= 10**7 else 1}f} MB"
