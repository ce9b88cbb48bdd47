"""A person's OAuth login to an MCP server. The `mcp` package stores and renews its tokens."""

import shlex
from collections.abc import AsyncGenerator
from functools import partial

import httpx2
from mcp.client.oauth import (
    AuthorizationHandler,
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    UserAuth,
    authorize_in_browser,
)

from remit.core.errors import RemitError
from remit.core.text import one_line
from remit.core.values import digest
from remit.egress.transport import CheckedTransport
from remit.fleet.values import McpServer
from remit.tools.mcp.connection import UnauthorisedError


def http_client(url: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=CheckedTransport(url), trust_env=False)


class Login:
    """It belongs to one fleet's folder and one URL, so another fleet that names the URL has none.

    `state` is Remit's state folder, which no sandbox can read.
    """

    def __init__(self, server: McpServer, state: str) -> None:
        self._server = server
        self._store = FileOAuthStore(f"{state}/logins", encryption_key=None)

    async def log_in(self) -> None:
        try:
            await self._user(authorize_in_browser).authorize()
        except PreRegistrationRequiredError:
            raise RemitError(
                f"{self._server.at}: the provider of {self._server.name} does not let new clients "
                "register; make a token there, and name its variable in token_env"
            ) from None
        except OAuthError as error:
            message = f"{self._server.at}: cannot log in to {self._server.name}: {_reason(error)}"
            raise RemitError(message) from None

    async def log_out(self) -> bool:
        """Whether the provider also revoked the tokens."""
        return await self._user().delete_tokens()

    def auth(self, sent: dict[str, str]) -> httpx2.Auth:
        command = shlex.join(["remit", "login", str(self._server.folder), self._server.name])
        return _StoredToken(self._user(), sent, command)

    def _user(self, handler: AuthorizationHandler | None = None) -> UserAuth:
        assert self._server.url
        app = OAuthApp(
            "Remit",
            store=self._store,
            authorization_handler=handler,
            http_client_factory=partial(http_client, self._server.url),
        )
        return app.auth(self._server.url, user_id=digest(str(self._server.folder)))


class _StoredToken(httpx2.Auth):
    """The package's flow, which never opens a browser. It notes each token, for masking."""

    def __init__(self, user: UserAuth, sent: dict[str, str], command: str) -> None:
        self._user, self._sent, self._command = user, sent, command

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        flow = self._user.async_auth_flow(request)
        try:
            request = await anext(flow)
            while True:
                if token := request.headers.get("Authorization"):
                    self._sent[token.removeprefix("Bearer ")] = "OAUTH_TOKEN"
                request = await flow.asend((yield request))
        except StopAsyncIteration:
            return
        except AuthorizationRequiredError:
            fix = f"run `{self._command}`, or name a valid token in token_env or headers_env"
            raise UnauthorisedError(f"it wants credentials (HTTP status 401); {fix}") from None
        except OAuthError as error:
            raise UnauthorisedError(f"its login cannot be used: {_reason(error)}") from None
        finally:
            await flow.aclose()


def _reason(error: OAuthError) -> str:
    return one_line(": ".join(filter(None, [str(error), error.description])), 300)
