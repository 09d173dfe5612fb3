"""Keeps the secrets of a base URL out of everything that is stored or shown."""

import os
import re
from hashlib import sha256
from urllib.parse import unquote, urlsplit, urlunsplit

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
HIDDEN_PREFIX = "ONBEAT_URL_SECRET_"

# A path is taken for public only if it is made of words, versions, regions and short numbers.
_PLAIN_WORD = re.compile(
    r"[A-Z]?[a-z]{0,15}|[a-z\d]{1,4}|v\d+[a-z]*\d*|(central|(north|south)?(east|west)|north|south)\d+|[A-Z]{1,6}"
)
_KEY_PREFIX = re.compile(r"(sk|pk|key|token|secret)[-_=]", re.IGNORECASE)
_RANDOM_LABEL = re.compile(r"(?=[a-z]*\d)[a-z\d]{20}", re.IGNORECASE)
_PUBLIC_PARAMETERS = ("api-version", "api_version", "version")
_originals: dict[str, str] = {}  # so that a spec survives being dumped and read back in this process


def _split_secrets(address: str) -> tuple[str, list[str]]:
    secrets: list[str] = []
    stem = HIDDEN_PREFIX + sha256(address.encode(errors="replace")).hexdigest()[:8].upper()

    def hide(part: str, is_secret: object = True) -> str:
        if not (part and is_secret) or VARIABLE.fullmatch(part):
            return part
        secrets.append(part)
        return f"${{{stem}_{len(secrets)}}}"

    def hide_value(parameter: str) -> str:
        name, equals, value = parameter.partition("=")
        return name + equals + hide(value, name not in _PUBLIC_PARAMETERS) if value.strip("=") else hide(parameter)

    def is_plain(segment: str) -> bool:
        return not _KEY_PREFIX.match(segment) and all(map(_PLAIN_WORD.fullmatch, re.split("[-_.]", segment)))

    scheme, host, path, query, fragment = urlsplit(address)
    host = re.sub("[^.:]+", lambda label: hide(label[0], _RANDOM_LABEL.search(label[0])), host)
    path = "/".join(hide(segment, not is_plain(segment)) for segment in path.split("/"))
    shown = urlunsplit((scheme, host, path, "&".join(map(hide_value, query.split("&"))), hide(fragment)))
    return shown if secrets else address, secrets


def without_secrets(address: str) -> str:
    """`address` with a `${VARIABLE}` in place of each part that may be a secret."""
    shown, secrets = _split_secrets(address)
    if secrets:
        _originals[shown] = address
    return shown


def restored(address: str) -> str:
    return _originals.get(address, address)


def unset_variable(address: str) -> str | None:
    return next((name for name in VARIABLE.findall(address) if not os.environ.get(name, "").strip()), None)


def filled_in(address: str) -> str:
    return VARIABLE.sub(lambda found: os.environ[found[1]].strip(), address)


def secrets_in(address: str) -> set[str]:
    secrets = [*_split_secrets(address)[1], *(os.environ.get(name, "").strip() for name in VARIABLE.findall(address))]
    return {form for secret in secrets for form in (secret, unquote(secret), secret.lower()) if len(form) > 3}
