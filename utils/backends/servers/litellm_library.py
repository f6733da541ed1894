"""The backend for lm-eval's `litellm`, which calls that library in this process."""

from ...records.generation import Generation
from .kinds import UNKNOWN_KIND
from .kinds.kind import Stated
from .server import Server


class LiteLLMLibrary(Server):
    """The library finds the provider by the model's name, so no server can be asked what it is."""

    @property
    def stated(self) -> Stated:
        return Stated(UNKNOWN_KIND)

    def client_arguments(self) -> Generation:
        """lm-eval takes `base_url` and `api_key` and drops them, so each call carries them."""
        passed_on = {"base_url": self.api.base_url, "api_key": self.given.get("api_key")}
        return {key: value for key, value in passed_on.items() if value}
