"""A store under a prefix of an object store. Credentials come from each process's own environment."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain, islice
from typing import Any
from urllib.parse import urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import from_url

from demsweep_storage.errors import InputError, StoreError

SCHEMES = ("s3", "gs", "az")
_SECRET_NAME = re.compile(r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN)")


class Bucket:
    def __init__(self, url: str, patience: float) -> None:
        if re.search(r"://[^/]*[:@]|\?", url):
            raise InputError(
                "The cube's URL holds credentials, a port or options. Write it as s3://BUCKET/PATH, and set the "
                "rest in the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL)."
            )
        if urlsplit(url).scheme not in SCHEMES:
            raise InputError(f"{url}: a cube is a folder, or a URL that begins with s3://, gs:// or az://.")
        self.location = url.rstrip("/")
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        backoff = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=3), "base": 2}
        options: dict[str, Any] = {
            "client_options": {"allow_http": True} if endpoint.startswith("http://") else {},
            "retry_config": {"max_retries": 10_000, "retry_timeout": timedelta(seconds=patience), "backoff": backoff},
        }
        with self._explained("open", ""):
            self._objects = from_url(self.location, **options)

    def get(self, key: str) -> bytes | None:
        with self._explained("read", key):
            try:
                return bytes(self._objects.get(key).bytes())
            except FileNotFoundError:
                return None

    def put(self, key: str, data: bytes) -> None:
        with self._explained("write", key):
            self._objects.put(key, data, use_multipart=False)

    def create(self, key: str, data: bytes) -> bool:
        with self._explained("write", key):
            try:
                self._objects.put(key, data, mode="create")
            except AlreadyExistsError:
                return self.get(key) == data  # a retried request may have met its own first attempt
            return True

    def delete(self, key: str) -> None:
        with self._explained("delete", key), suppress(FileNotFoundError):
            self._objects.delete(key)

    def keys(self, folder: str, *, limit: int | None = None) -> list[str]:
        with self._explained("list", folder):
            found = chain.from_iterable(self._objects.list(folder or None))
            return sorted(item["path"] for item in islice(found, limit))

    @contextmanager
    def _explained(self, action: str, key: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).split("\n\nDebug source")[0]
            for name, value in os.environ.items():
                if value and _SECRET_NAME.match(name):
                    cause = cause.replace(value, f"<{name}>")
            raise StoreError(
                f"Cannot {action} {self.location}/{key}: {cause}. Check the bucket, the endpoint and the "
                "credentials, then try again; what was committed is safe."
            ) from None
