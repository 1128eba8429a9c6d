"""The review page. Needs the extra `ui`."""

from surefit.web.server import create_app, listen

__all__ = ["create_app", "listen"]
