"""MkDocs hooks. The pages are written to be read in the repository, and the site's Markdown differs in three things."""

import posixpath
import re

FENCE = re.compile(r"(^```\w*).*(\n(?s:.*?)^```$)", re.MULTILINE)
LINK = re.compile(r"\[([^]]+)\]\((\.\./[^)#]+)\)")
ROW = re.compile(r"^\|.*", re.MULTILINE)
CODE = re.compile(r"`[^`]+`")


def on_page_markdown(markdown, page, **_):
    def within_site(link):
        path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page.file.src_uri), link[2]))
        return link[0] if path.startswith("docs/") else f"`{path}`"

    def with_bare_pipes(row):
        return CODE.sub(lambda code: code[0].replace(r"\|", "|"), row[0])

    markdown = FENCE.sub(r"\1\2", markdown)  # what follows a block's language is for the tests
    markdown = LINK.sub(within_site, markdown)  # the site does not hold the repository's other files
    return ROW.sub(with_bare_pipes, markdown)
