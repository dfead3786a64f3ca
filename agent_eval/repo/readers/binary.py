"""Lets a binary file stand among a case's `files`, which are otherwise text."""

import hashlib


class BinaryStandIn(str):
    """Reads as a line with the file's hash, by which it is compared and shown."""

    content: bytes


def text_or_binary(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        stand_in = BinaryStandIn(f"(a binary file with the SHA-256 {hashlib.sha256(content).hexdigest()})")
        stand_in.content = content
        return stand_in


def bytes_of(file: str) -> bytes:
    return file.content if isinstance(file, BinaryStandIn) else file.encode()
