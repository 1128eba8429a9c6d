"""Zip files: those of XML parts that Office and OFD documents are, and those that come attached to a mail."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from surefit.documents.limits import MOST_BYTES, MOST_MARKUP, Encrypted, Unreadable, refuse_over, spend
from surefit.documents.pages import Document
from surefit.documents.plain import name_of

OLE = b"\xd0\xcf\x11\xe0"
"""How Office's old formats start, and an encrypted file of a new one."""
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, LookupError, ValueError, SyntaxError)


class Link(NamedTuple):
    kind: str
    """Such as `styles` or `hyperlink`."""
    target: str
    """A part's name, or an address."""


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except (*_DAMAGE, ArithmeticError) as error:
        raise Unreadable(f"it is damaged, or is no {kind}") from error


def refuse_encrypted(data: bytes) -> None:
    if data.startswith(OLE) and _ENCRYPTED in data:
        raise Encrypted("it is encrypted. Save it with no password")


def read(data: bytes, password: str | None) -> Document:
    """A zip file shows nothing of its own."""
    with refusing_damage("zip file"):
        return Document("", unread=tuple(f"the attachment {name}" for name in Archive(data).files()))


def attachments(data: bytes, password: str | None) -> Iterator[tuple[str, bytes]]:
    with refusing_damage("zip file"):
        archive = Archive(data)
        yield from ((name, archive.read(member)) for name, member in archive.files().items())


class Archive:
    """The XML that it gives has no namespaces, so a strict file reads like any other. A link's id is `r:id`."""

    def __init__(self, data: bytes) -> None:
        refuse_encrypted(data)
        self._zip = zipfile.ZipFile(BytesIO(data))
        self.members = {each.filename.replace("\\", "/").strip("/").lower(): each for each in self._zip.infolist()}
        sizes = [(name, each.file_size) for name, each in self.members.items()]
        refuse_over(sum(size for name, size in sizes if name.endswith(".xml")), MOST_MARKUP, "bytes of XML")
        refuse_over(sum(size for _, size in sizes), 2 * MOST_BYTES, "bytes once unpacked")

    def files(self) -> dict[str, str]:
        """The members that are files, by the names that a person sees. Chinese Windows writes those in GBK."""
        named = {}
        for key, each in self.members.items():
            if not (each.is_dir() or key.startswith("__macosx/") or key.endswith(".ds_store")):
                name = each.filename if each.flag_bits & 0x800 else name_of(each.filename.encode("cp437", "replace"))
                named[name] = key
        return named

    def has(self, name: str) -> bool:
        return name.lower() in self.members

    def read(self, name: str) -> bytes:
        member = self.members[name.lower()]
        spend(member.file_size, 2 * MOST_BYTES, "bytes once unpacked")
        if member.flag_bits & 1:
            raise Encrypted("it is encrypted")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
            raise Unreadable("it is packed in an unusual way")
        with self._zip.open(member) as stream:
            return stream.read(member.file_size)

    def xml(self, name: str) -> Element:
        spend(self.members[name.lower()].file_size, MOST_MARKUP, "bytes of XML")
        if b"<!ENTITY" in (markup := self.read(name)).replace(b"\0", b""):
            raise ValueError("no such format declares entities")
        for element in (root := fromstring(markup)).iter():
            element.tag = _local(element.tag)
            if attributes := element.items():
                element.attrib = {_local(key): value for key, value in attributes}
        return root

    def links(self, part: str = "") -> dict[str, Link]:
        """What a part of an Office file links to, by id. With no part, what the file itself does."""
        folder, name = posixpath.split(part)
        listed = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for each in self.xml(listed) if self.has(listed) else ():
            target = each.get("Target", "")
            target = target if each.get("TargetMode") == "External" else beside(part, unquote(target))
            links[each.get("Id", "")] = Link(each.get("Type", "").rpartition("/")[2], target)
        return links

    def linked(self, part: str, kind: str) -> str:
        """The first part of a kind that `part` links to. Empty if there is none."""
        return next((to for own, to in self.links(part).values() if own == kind and self.has(to)), "")


def beside(part: str, path: str) -> str:
    """The name of the part that a path in `part` leads to."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(part), path.strip().replace("\\", "/"))).lstrip("/")


@lru_cache(4096)
def _local(name: str) -> str:
    space, _, local = name.rpartition("}")
    return f"r:{local}" if space.endswith("/relationships") and local[0].islower() else local
