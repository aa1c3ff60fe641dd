"""What is a secret, which components are given it, and the mask that hides it.

Every worker and viewer imports this, so what needs the topology's file is in `secret_uses.py`.
"""

import os
import re
from collections.abc import Sequence

from anybolt.topology.mask import Mask
from anybolt.topology.model import Secrets

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # API_KEY, apiKey and APIKey each have two
# Words are often run together, as in PGPASSWORD and APIKEY. But MONKEY is no key.
_CREDENTIAL = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|(API|ACCESS|SECRET|PRIVATE) ?KEYS?)\b")


def mask_for(secrets: Secrets) -> Mask:
    """For the topology's own secrets, and those that components inherit from this process."""
    inherited = [it for it in os.environ.items() if is_secret(it[0], secrets.listed)]
    return Mask(labels_for(inherited) | secrets.labels)


def withheld(secrets: Secrets, component: str) -> set[str]:
    """The variables that the topology gives to other components, and not to this one."""
    return {name for name, holders in secrets.holders.items() if component not in holders}


def is_secret(name: str, listed: Sequence[str]) -> bool:
    return name in listed or "KEY" in _words(name).split() or names_credential(name)


def names_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(_words(name)))


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).upper()


def labels_for(secrets: list[tuple[str, str]]) -> dict[str, str]:
    """For each value, what is shown in its place."""
    return {value: f"${{{name}}}" for name, value in secrets}
