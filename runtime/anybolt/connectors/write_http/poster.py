"""Sends one request, and puts what became of it into words that hold no credential."""

import ssl
import time
from base64 import b64encode
from contextlib import suppress
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from anybolt.connectors.write_http.answers import Answer, Meaning, answer_to, seconds_to_wait
from anybolt.connectors.write_http.spec import KEY_HEADER, Options
from anybolt.topology.mask import DISTINCT, Mask

_MOST_READ_BYTES = 64 << 10  # a longer answer costs its connection
_MOST_SHOWN = 300  # characters
_KEPT_IN_URLS = "%/?:@!$&'()*+,;=[]"
_ACCEPTED = Answer(Meaning.ACCEPTED)
_FAILURES = (aiohttp.ClientError, OSError)


def _target(written: str) -> URL:
    """With no user. Escapes stay as they were written, since a signature may cover them."""
    parts = urlsplit(written)
    path, query = (quote(it, _KEPT_IN_URLS) for it in (parts.path, parts.query))
    return URL(f"{URL(written).origin()}{path}?{query}", encoded=True)


def _basic_credentials(url: URL) -> str | None:
    pair = f"{url.user or ''}:{url.password or ''}"
    return b64encode(pair.encode()).decode() if url.user or url.password else None


def _mask_for(url: URL) -> Mask:
    """The worker hides whole options. A receiver may also quote these parts and forms of them."""
    parts = [*url.parts, *(value or key for key, value in url.query.items())]
    hidden = [it for it in parts if len(it) >= DISTINCT]  # a webhook has its secret in its path
    if basic := _basic_credentials(url):
        hidden += [url.password or url.user or "", basic]
    return Mask(dict.fromkeys(hidden, "[hidden]"))


class Poster:
    """Make it and use it on one event loop. Raises OSError if `ca_file` cannot be used."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._url, url = _target(options.url), URL(options.url)
        self._mask = _mask_for(url)
        self._receiver = f"the receiver at {url.host_subcomponent}:{url.port}"
        headers = {"content-type": "application/json", "accept-encoding": "identity"}
        headers["user-agent"] = "anybolt"
        if options.token:
            headers["authorization"] = f"Bearer {options.token}"
        elif basic := _basic_credentials(url):
            headers["authorization"] = f"Basic {basic}"
        given = set(map(str.lower, options.headers))
        defaults = {name.title(): value for name, value in headers.items() if name not in given}
        tls = ssl.create_default_context(cafile=options.ca_file) if options.ca_file else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls),
            headers=defaults | options.headers,
            timeout=aiohttp.ClientTimeout(options.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=_MOST_READ_BYTES,
            max_field_size=_MOST_READ_BYTES,  # real sites send longer headers than the default
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(self, key: str, body: bytes) -> Answer:
        try:
            return await self._post(key, body)
        except _FAILURES as error:
            is_cut_off = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
            if not is_cut_off or isinstance(error, aiohttp.ClientConnectorError):
                return self._explain(error)
        # A receiver may close an idle connection just as it is used again. That is no outage.
        try:
            answer = await self._post(key, body)
        except _FAILURES as error:
            answer = self._explain(error)
        return answer._replace(leaves_doubt=True)

    async def _post(self, key: str, body: bytes) -> Answer:
        async with self._session.post(
            self._url, data=body, headers={KEY_HEADER: key}, allow_redirects=False
        ) as response:
            said = b""
            with suppress(*_FAILURES):  # the status counts, whatever becomes of the rest
                while len(said) < _MOST_READ_BYTES and not response.content.at_eof():
                    said += await response.content.read(_MOST_READ_BYTES)
        if 200 <= response.status < 300:
            return _ACCEPTED
        headers = response.headers
        wait = seconds_to_wait(headers.get("Retry-After"), headers.get("Date"), time.time())
        reason = f"{self._receiver} answered {response.status} {response.reason or ''}"
        if response.status < 400 and (address := self._new_address(headers.get("Location"))):
            reason += f", to {address}"
        elif said.strip():
            reason = f"{reason.rstrip()}: {said.decode(errors='replace')}"
        return answer_to(response.status, self._shown(reason), wait, self._options.refusals)

    def _new_address(self, location: str | None) -> str | None:
        """With no user, query or fragment, which may be credentials."""
        with suppress(ValueError):
            url = self._url.join(URL(location or ""))
            origin = "" if url.origin() == self._url.origin() else url.origin()
            return location and f"{origin}{url.raw_path}"
        return None

    def _explain(self, error: Exception) -> Answer:
        who = self._receiver
        if isinstance(error, aiohttp.InvalidURL):
            return Answer(Meaning.MISDIRECTED, f"{who} has no valid address", "Check `url`")
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", error.certificate_error)
            advice = "Check the host in `url`, or name the authority's certificate in `ca_file`"
            return Answer(Meaning.MISDIRECTED, f"{who} is not trusted: {why}", advice)
        if isinstance(error, aiohttp.ClientConnectorError):
            why = error.os_error.strerror or error.os_error
            if isinstance(error, aiohttp.ClientSSLError):
                why = f"TLS failed, so `url` may need http:// or another port: {why}"
            elif isinstance(error.os_error, ConnectionRefusedError):
                why = "connection refused"
            return Answer(Meaning.OUTAGE, self._shown(f"{who} cannot be reached: {why}"))
        if isinstance(error, TimeoutError):
            reason = f"{who} gave no answer within the `timeout` of {self._options.timeout:g} s"
        elif isinstance(error, aiohttp.ClientResponseError):  # its own text has the URL
            reason = f"{who} does not answer in HTTP: {error.message}"
        else:
            reason = f"{who} closed the connection with no answer"
        return Answer(Meaning.OUTAGE, self._shown(reason), leaves_doubt=True)

    def _shown(self, text: str) -> str:
        """One short line. It is masked before it is cut, and the worker knows a cut secret."""
        text = " ".join(self._mask(text[: 4 * _MOST_SHOWN]).split())
        text = "".join(it if it.isprintable() else "?" for it in text)
        return text if len(text) <= _MOST_SHOWN else text[:_MOST_SHOWN] + "…"
