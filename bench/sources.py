"""Where a model's file comes from. Each source is pinned, and writes the file to a given path."""

import importlib.metadata
import pkgutil
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


class Source(Protocol):
    def write(self, path: Path) -> None:
        """Raises ImportError for want of a package, and OSError for want of the model."""


@dataclass(frozen=True)
class Download:
    url: str

    def write(self, path: Path) -> None:
        with urllib.request.urlopen(self.url, timeout=60) as response:
            path.write_bytes(response.read())


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    file: str

    def write(self, path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(self.repository, self.file, revision=self.revision), path)


@dataclass(frozen=True)
class HubExport:
    repository: str
    revision: str
    recipe: str

    def write(self, path: Path) -> None:
        _export(self.recipe, [self.repository, self.revision], path)


@dataclass(frozen=True)
class PackageFile:
    package: str
    version: str
    file: str

    def write(self, path: Path) -> None:
        shutil.copyfile(str(_installed(self.package, self.version).locate_file(self.file)), path)


@dataclass(frozen=True)
class PackageExport:
    package: str
    version: str
    recipe: str
    architecture: str

    def write(self, path: Path) -> None:
        _installed(self.package, self.version)
        _export(self.recipe, [self.architecture], path)


def _installed(package: str, version: str) -> importlib.metadata.Distribution:
    distribution = importlib.metadata.distribution(package)
    if distribution.version.partition("+")[0] != version:  # a suffix such as +cpu names only the build
        raise ImportError(f"it comes from {package} {version}, not {distribution.version}")
    return distribution


def _export(recipe: str, arguments: list[str], path: Path) -> None:
    pkgutil.resolve_name(f"bench.exports.{recipe}")(*arguments).export(path)


def source_of(name: str, table: dict[str, Any]) -> Source:
    match table:
        case {"repository": repository, "commit": commit, "path": file}:
            return Download(f"https://github.com/{repository}/raw/{commit}/{file}")
        case {"hub": repository, "revision": revision, "path": file}:
            return HubFile(repository, revision, file)
        case {"hub": repository, "revision": revision, "export": recipe}:
            return HubExport(repository, revision, recipe)
        case {"package": package, "version": version, "path": file}:
            return PackageFile(package, version, file)
        case {"package": package, "version": version, "export": recipe}:
            return PackageExport(package, version, recipe, name)
    raise ValueError(f"{name} has no source")
