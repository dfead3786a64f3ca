"""Lets a binary file be one of a case's `files`, which are otherwise text."""

import hashlib


class BinaryPlaceholder(str):
    """Reads as a line with the file's hash, by which it is compared and shown."""

    content: bytes


def text_or_binary(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        placeholder = BinaryPlaceholder(
            f"(a binary file with the SHA-256 {hashlib.sha256(content).hexdigest()})"
        )
        placeholder.content = content
        return placeholder


def bytes_of(file: str) -> bytes:
    return file.content if isinstance(file, BinaryPlaceholder) else file.encode()
