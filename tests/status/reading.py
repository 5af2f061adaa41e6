"""A page's text, without a browser."""

import html
import re


def text_of(markup, element="main"):
    inside = markup.partition(f"<{element}>")[2].partition(f"</{element}>")[0]
    inside = re.sub(r"</?(a|b|code|wbr)\b[^>]*>", "", inside)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inside)).split())
