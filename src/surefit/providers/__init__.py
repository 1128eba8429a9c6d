"""Models behind an HTTP API: five wire formats, profiles as data, one transport."""

from surefit.providers.endpoint import Endpoint, ServedAbilities
from surefit.providers.images import ImageLimits
from surefit.providers.profiles import PROFILES, Profile

__all__ = ["PROFILES", "Endpoint", "ImageLimits", "Profile", "ServedAbilities"]
