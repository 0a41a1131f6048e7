"""Finds the server's secrets in text, so that they stay out of logs, spans and response headers."""

import os
import re
from urllib.parse import quote, unquote

from groundplan.config.settings import Settings

MIN_SUBSTRING_LENGTH = 8
"""A shorter secret matches only as a whole word, since it can occur in other text by chance."""
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")
_NEVER_MATCHES = "(?!)"


class SecretRedactor:
    """Matches the API keys and URL passwords in `settings`, and the values of environment variables whose
    names end in `KEY`, `TOKEN`, `SECRET` or `PASSWORD`.
    """

    def __init__(self, settings: Settings) -> None:
        secrets = {key.get_secret_value() for key in settings.api_keys}
        redis_url = settings.redis_url and settings.redis_url.get_secret_value()
        for url in (redis_url, settings.model_url, settings.hosted_url):
            secrets.update(unquote("".join(groups)) for groups in _URL_PASSWORD.findall(str(url)))
        secrets.update(
            value.strip()
            for name, value in os.environ.items()
            if _SECRET_VARIABLE.search(name) and len(value) >= MIN_SUBSTRING_LENGTH
        )
        secrets |= {quote(secret, safe="", errors="replace") for secret in secrets}
        patterns = [
            re.escape(secret)
            if len(secret) >= MIN_SUBSTRING_LENGTH
            else rf"(?<![a-z\d]){re.escape(secret)}(?![a-z\d])"
            for secret in sorted(filter(None, secrets), key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join(patterns) or _NEVER_MATCHES, re.IGNORECASE)

    def contains_secret(self, text: str) -> bool:
        """Return whether `text` contains a secret, in any letter case."""
        return self._pattern.search(text) is not None

    def redact_secrets(self, text: str) -> str:
        """Return `text` with each secret replaced by `[key]`."""
        return self._pattern.sub("[key]", text)
