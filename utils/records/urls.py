"""Print a URL without the credentials that it may hold."""

import re

HIDDEN = "[hidden]"
# The parts of a path that belong to a known API's route. The empty one is a slash at the end.
_ROUTE_PART = re.compile(
    r"|\[hidden]|v\d(beta)?|api|openai|deployments|chat|completions|messages|generate"
)


def without_credentials(name: str) -> str:
    """A model's name or address. If it is a URL, it loses its user, password and query."""
    if "://" not in name:
        return name
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", name)


def safe_url(url: str) -> str:
    """Only the URL's host and API route, since a key may stand anywhere else in it.

    `https://me:pw@host/KEY/v1?code=KEY` becomes `https://[hidden]@host/[hidden]/v1?[hidden]`.
    """
    scheme, _, rest = url.partition("://")
    address, *query = re.split("[?#]", rest, maxsplit=1)
    login_and_host, *path = address.split("/")
    login, _, host = login_and_host.rpartition("@")
    if login:
        host = f"{HIDDEN}@{host}"
    route = [part if _ROUTE_PART.fullmatch(part) else HIDDEN for part in path]
    shown = f"{scheme}://" + "/".join([host, *route])
    if query:
        shown += f"?{HIDDEN}"
    return shown
