"""Prints, as JSON, where `pip install` looks for packages."""

import json
import os

from pip._internal.configuration import Configuration, get_configuration_files
from pip._internal.exceptions import ConfigurationError
from pip._internal.models.index import PyPI

configuration = Configuration(isolated=False)
configuration.load()


def setting(name: str) -> "list[str]":
    for section in (":env:", "install", "global"):
        try:
            words = configuration.get_value(section + "." + name).split()
        except ConfigurationError:
            continue
        if words:
            return words
    return []


files = [path for paths in get_configuration_files().values() for path in paths]
print(json.dumps({
    "files": files + [os.environ.get("PIP_CONFIG_FILE", "")],
    "default_index": PyPI.simple_url,
    "default_file_host": PyPI.file_storage_domain,
    "index": setting("index-url"),
    "extra_indexes": setting("extra-index-url"),
    "links": setting("find-links"),
    "trusted_hosts": setting("trusted-host"),
}))
