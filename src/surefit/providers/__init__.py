"""Models behind an HTTP API: five wire formats, profiles as data, one transport."""

from surefit.providers.abilities import ServedAbilities
from surefit.providers.endpoint import Endpoint
from surefit.providers.images import ImageLimits
from surefit.providers.profiles import PROFILES
from surefit.providers.quirks import Profile

__all__ = ["PROFILES", "Endpoint", "ImageLimits", "Profile", "ServedAbilities"]
