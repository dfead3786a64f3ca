"""The Messages API as Amazon Bedrock and Vertex AI serve it, with the paths that Claude Code asks for."""

import base64
import json
import re
import struct
from urllib.parse import unquote
from zlib import crc32

from tests.support.loopback import Response
from tests.support.scripted.messages import Messages


class Bedrock(Messages):
    """`key` is a Bedrock API key, or the access key id of a signed request."""

    def serves(self, path):
        return re.fullmatch(r"/model/[^/]+/invoke-with-response-stream", path)

    def key_in(self, headers):
        return re.sub(r"Bearer |AWS4-HMAC-SHA256 Credential=|/.*", "", headers.get("Authorization", ""))

    def model_in(self, request):
        return unquote(request.path.split("/")[2])

    def error(self, status, message):
        return Response({"message": message}, status)

    def wrong_key(self):
        return self.error(403, "The security token included in the request is invalid.")

    def streamed(self, events):
        content = b"".join(map(_frame, events))
        return Response(content, headers={"Content-Type": "application/vnd.amazon.eventstream"})


def _frame(event):
    """One message of AWS's binary event stream."""
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return message + struct.pack(">I", crc32(message))


class Vertex(Messages):
    def serves(self, path):
        model = r"/v1/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/[^/]+"
        return re.fullmatch(f"{model}:streamRawPredict", path)

    def model_in(self, request):
        return unquote(request.path).rpartition("/")[2].partition(":")[0]

    def error(self, status, message):
        return Response({"error": {"code": status, "message": message}}, status)
