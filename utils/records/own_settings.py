"""A user's own settings, such as a system's threshold. Their names start with `user_`."""

from collections.abc import Mapping

from .credentials import Secrets
from .setting import as_word
from .setup import OWN_PREFIX


def users_settings(metadata: Mapping[str, object]) -> dict[str, str]:
    """Those in this metadata, as words. Any that holds a credential is left out."""
    own = {key: value for key, value in metadata.items() if key.startswith(OWN_PREFIX)}
    return {key: as_word(value) for key, value in Secrets(own).without(own).items()}
