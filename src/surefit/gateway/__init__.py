"""`surefit serve`: OpenAI's protocols and a job's own route over HTTP, in front of the same guarded call."""

from surefit.gateway.server import listening, run
from surefit.gateway.service import Gateway

__all__ = ["Gateway", "listening", "run"]
