# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""HTTP to one BMC.

This uses http.client because two things matter that higher-level clients hide: whether a request left before the
connection broke, and where the credentials go.
"""

from __future__ import annotations

import base64
import http.client
import json
import ssl
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from ._bmc import Settings
from ._method import Refused

_MAX_REDIRECTS = 3
_MAX_BODY = 4 << 20


@dataclass(frozen=True)
class _Answer:
    status: int
    body: bytes
    location: str


class Service:
    def __init__(self, node: str, bmc: Settings) -> None:
        self._bmc = bmc
        self._root = f"{bmc.scheme}://{bmc.netloc}/"
        self._login = base64.b64encode(f"{bmc.username}:{bmc.password}".encode()).decode()
        self.who = f"{node}: the BMC at {bmc.netloc}"
        self._tls = self._tls_context(node) if bmc.scheme == "https" else None

    def get(self, link: str) -> dict[str, Any]:
        answer = self._follow("GET", link, None, redirects=(301, 302, 303, 307, 308))
        if answer is None:
            raise Refused(f"{self.who} did not answer for {link}.", "check the BMC's health, then run this again.")
        if answer.status != 200:
            raise self._rejected(link, answer)
        document = _json(answer.body)
        if not document:
            raise Refused(f"{self.who} does not speak Redfish at {link}.", "check gpufleet_bmc.address and .protocol.")
        return document

    def reset(self, link: str, reset_type: str) -> None:
        """Return when the BMC took the request, or may have."""
        answer = self._follow("POST", link, json.dumps({"ResetType": reset_type}), redirects=(307, 308))
        if answer is not None and answer.status != 303 and (300 <= answer.status < 500 or answer.status in (501, 503)):
            raise self._rejected(reset_type, answer)

    def _follow(self, verb: str, link: str, body: str | None, redirects: tuple[int, ...]) -> _Answer | None:
        path = self._path(self._root, link)
        answer = self._exchange(verb, path, body)
        for _hop in range(_MAX_REDIRECTS):
            if answer is None or answer.status not in redirects:
                break
            path = self._path(urljoin(self._root, path), answer.location)
            answer = self._exchange(verb, path, body)
        return answer

    def _path(self, base: str, link: str) -> str:
        try:
            url = urljoin(base, link)
            foreign = _origin(url) != _origin(self._root)
        except ValueError:
            url, foreign = "", True
        if foreign:
            raise Refused(
                f"{self.who} points to another host or port ({urlsplit(url).netloc.rpartition('@')[2]}), "
                "which will not be given its credentials.",
                "if that is the BMC's own address, put it in gpufleet_bmc.address.",
            )
        return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()

    def _exchange(self, verb: str, path: str, body: str | None) -> _Answer | None:
        """None when the request may have arrived but no answer did."""
        headers = {"Authorization": f"Basic {self._login}", "Accept": "application/json", "OData-Version": "4.0"}
        if body:
            headers["Content-Type"] = "application/json"
        with closing(self._connect()) as connection:
            try:
                connection.request(verb, path, body, headers)
                response = connection.getresponse()
                return _Answer(response.status, response.read(_MAX_BODY), response.getheader("Location", ""))
            except (OSError, http.client.HTTPException):
                return None

    def _connect(self) -> http.client.HTTPConnection:
        bmc = self._bmc
        if self._tls:
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                bmc.netloc, timeout=bmc.timeout, context=self._tls
            )
        else:
            connection = http.client.HTTPConnection(bmc.netloc, timeout=bmc.timeout)
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            raise Refused(
                f"{self.who} has a certificate that is not trusted: {error.verify_message}.",
                "set gpufleet_bmc.ca_cert to the issuer's certificate, or gpufleet_bmc.validate_certs to false.",
            ) from None
        except (OSError, UnicodeError) as error:
            connection.close()
            raise Refused(
                f"{self.who} cannot be reached: {error}.",
                "check gpufleet_bmc.address, and the route from the controller to the management network.",
            ) from None
        return connection

    def _tls_context(self, node: str) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self._bmc.ca_cert)
        except OSError as error:
            raise Refused(
                f"{node}: the BMC's CA certificate cannot be loaded: {error}.",
                "set gpufleet_bmc.ca_cert to the path of a PEM file on the controller.",
            ) from None
        if not self._bmc.validate_certs:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    def _rejected(self, what: str, answer: _Answer) -> Refused:
        if answer.status in (429, 503):
            return Refused(f"{self.who} is busy (HTTP {answer.status}).", "try again shortly.", retryable=True)
        if answer.status == 401:
            return Refused(
                f"{self.who} rejected the user name or password.", "correct them in gpufleet_bmc or GPUFLEET_BMC_*."
            )
        if answer.status == 403:
            return Refused(f"{self.who} denied permission for {what}.", "give the BMC's user the Operator role.")
        said = _explanation(answer.body).replace(self._login, "********").replace(self._bmc.password, "********")
        return Refused(f"{self.who} refused {what} (HTTP {answer.status}). {said[:300]}".strip(), "see the BMC's log.")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _json(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _explanation(body: bytes) -> str:
    error = _json(body).get("error")
    if not isinstance(error, dict):
        return ""
    details = [each.get("Message") for each in error.get("@Message.ExtendedInfo") or [] if isinstance(each, dict)]
    return " ".join(filter(None, details)) or str(error.get("message", ""))
