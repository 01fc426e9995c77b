"""Posts to an embedding service, and retries what may pass.

Services quote the key and the input in their errors. So no error here holds a response's text,
the URL, or a cause that might.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial

import httpx

from memoryd.v1 import error_pb2
from memoryd_server import retries
from memoryd_server.errors import Failure, SetupError, Unavailable

# A mistaken Retry-After must not disable the embedder until a restart.
_LONGEST_PAUSE_SECONDS = 3600
_ANSWER_SECONDS, _CONNECT_SECONDS = 60, 5
_BACKOFF = retries.Backoff((0.5, 1, 2, 4), seconds=30)
_ADVICE = {
    400: "check the model's name, and that it takes inputs of this length",
    401: "check the API key",
    403: "check the API key's rights",
    404: "check the URL and the model's name",
    429: "the account's quota is used up",
}


def unusable(cause: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_EMBEDDER_UNUSABLE, f"the embedding service {cause}")


class Endpoint:
    def __init__(self, base_url: str, path: str, api_key: str | None) -> None:
        self._url = _joined(base_url, path)
        if api_key and not re.fullmatch(r"[!-~]+", api_key):
            raise SetupError("The embedder's API key must be ASCII, with no space or line break.")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._client = httpx.Client(headers=headers)
        # Retry-After binds every caller, and outlasts the call that received it.
        self._paused_until = -math.inf

    def post(self, request: Mapping[str, object]) -> bytes:
        return retries.run(partial(self._attempt, request), _BACKOFF)

    def close(self) -> None:
        self._client.close()

    def _attempt(self, request: Mapping[str, object]) -> bytes:
        if (left := self._pause_left()) > 0:
            message = f"the embedding service asked for a pause; retry in {left:.0f} s"
            raise Unavailable(message, retry_after=left)
        if not (seconds := min(retries.seconds_left(), _ANSWER_SECONDS)):
            raise Unavailable("the call ended before the embedding service had answered")
        timeout = httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        try:
            response = self._client.post(self._url, json=request, timeout=timeout)
        except httpx.RequestError as error:
            kind = type(error).__name__
            raise Unavailable(f"the embedding service did not answer ({kind})") from None
        if response.is_success:
            return response.content

        status = response.status_code
        out_of_quota = status == 429 and b'"insufficient_quota"' in response.content
        if status >= 500 or (status in (408, 429) and not out_of_quota):
            pause = min(_retry_after(response), _LONGEST_PAUSE_SECONDS)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            message = f"the embedding service is busy or down (HTTP {status})"
            raise Unavailable(message, retry_after=max(self._pause_left(), 0))
        raise unusable(
            f"refused with HTTP {status}: {_ADVICE.get(status, 'check its URL and log')}"
        )

    def _pause_left(self) -> float:
        return self._paused_until - time.monotonic()


def _joined(base_url: str, path: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(base_url)
        if url.scheme in ("http", "https") and url.host:
            return url.copy_with(path=f"{url.path.rstrip('/').removesuffix('/' + path)}/{path}")
    raise SetupError("The embedder's URL must look like http://127.0.0.1:11434/v1.")


def _retry_after(response: httpx.Response) -> float:
    """In seconds. The header holds a number of them, or a date (RFC 9110)."""
    value = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
