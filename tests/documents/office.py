"""The Office, OFD and Outlook files that the tests read, written from their markup."""

import io
import struct
import zipfile

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
R = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SPACES = (
    f'xmlns:w="{W}" xmlns:r="{R}" xmlns:m="urn:m" xmlns:a="urn:a" xmlns:p="urn:p" xmlns:mc="urn:mc" xmlns:v="urn:v"'
)


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def links(**targets):
    """Each link's id is its kind, which may end in a digit."""
    listed = (
        f'<Relationship Id="{id}" Type="{R}/{id.rstrip("0123456789")}" Target="{target}"'
        + ' TargetMode="External"' * (":" in target)
        + "/>"
        for id, target in targets.items()
    )
    return f"<Relationships>{''.join(listed)}</Relationships>"


def word(body, linked=None, files=None, **parts):
    """`parts` are the markup inside the styles, the numbering, a header and the like."""
    return zipped(
        {
            "_rels/.rels": links(officeDocument="word/document.xml"),
            "word/document.xml": f"<w:document {SPACES}><w:body>{body}</w:body></w:document>",
            "word/_rels/document.xml.rels": links(**{kind: f"{kind}.xml" for kind in parts}, **linked or {}),
            **{f"word/{kind}.xml": f"<w:{kind} {SPACES}>{markup}</w:{kind}>" for kind, markup in parts.items()},
            **(files or {}),
        }
    )


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def p(*runs, style=""):
    return f"<w:p><w:pPr>{style}</w:pPr>{''.join(each if each.startswith('<') else run(each) for each in runs)}</w:p>"


def compound(folder):
    """A compound file, as [MS-CFB] has it, from nested dicts of streams. Each folder's entries form one chain."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    entries = [["Root Entry", 5, free, free, 0, 0]]
    stores = {64: (bytearray(), []), 512: (bytearray(), [])}

    def store(data, size):
        content, table = stores[size]
        first, count = len(table), -(-len(data) // size)
        content += data.ljust(count * size, b"\0")
        table += [*range(first + 1, first + count), end][:count]
        return first if count else end

    def add(parent, members):
        link = parent, 3
        for name, member in sorted(members.items(), key=lambda each: (len(each[0]), each[0].upper())):
            entries[link[0]][link[1]] = at = len(entries)
            link = at, 2
            if isinstance(member, dict):
                entries.append([name, 1, free, free, 0, 0])
                add(at, member)
            else:
                entries.append([name, 2, free, free, store(member, 64 if len(member) < 4096 else 512), len(member)])

    def packed(table):
        return struct.pack(f"<{len(table)}I", *table) + b"\xff" * (-len(table) % 128 * 4)

    add(0, folder)
    entries[0][4:] = store(bytes(stores[64][0]), 512), len(stores[64][0])
    small_table = store(small := packed(stores[64][1]), 512)
    listed = b"".join(
        struct.pack("<64sHBB3I36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, *rest)
        for name, kind, *rest in entries
    )
    directory, (content, table) = store(listed, 512), stores[512]
    own = list(range(len(table), len(table) + len(table) // 127 + 1))
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x8I", 62, 3, 0xFFFE, 9, 6, len(own), directory, 0, 4096, small_table, len(small) // 512, end, 0
    )
    return header + packed(own)[:436] + content + packed(table + [0xFFFFFFFD] * len(own)).ljust(512 * len(own), b"\xff")


def properties(values, header=8, **folders):
    """One of Outlook's items. A number goes in its list, and text or bytes in a stream of its own."""
    numbers = [struct.pack("<2HIQ", 3, id, 0, value) for id, value in values.items() if isinstance(value, int)]
    streams = {
        f"__substg1.0_{id:04X}{'001F' if isinstance(value, str) else '0102'}": (
            value.encode("utf-16-le") if isinstance(value, str) else value
        )
        for id, value in values.items()
        if not isinstance(value, int)
    }
    return {"__properties_version1.0": bytes(header) + b"".join(numbers), **streams, **folders}
