"""What every page has. None runs a script or fetches anything."""

import html

from clt.ui.console import printable

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>TITLE</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: white; max-width: 76rem;
       margin: 2rem auto; padding: 0 1rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d8dee4; text-align: right; white-space: nowrap;
         vertical-align: top }
th:first-child, td:first-child, .text { text-align: left; white-space: normal; overflow-wrap: anywhere;
                                        min-width: 9rem }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2rem; margin: 1rem 0 }
figure { margin: 0; max-width: 100% }
.photo { width: 200px; overflow-wrap: anywhere }
.photo p { margin: 0; font-size: .8rem }
figcaption { font-weight: 600 }
img { max-width: 100% }
summary { font-size: 1.1rem; padding: .4rem 0; border-top: 1px solid #d8dee4; cursor: pointer;
          overflow-wrap: anywhere }
p { color: #57606a }
</style>
<h1>TITLE</h1>
"""


def opening(title: str) -> str:
    return HEAD.replace("TITLE", title)


def mark(title: str) -> bytes:
    """By which clt knows a page as its own."""
    return f"<title>{title}</title>".encode()


def text(users: str) -> str:
    return html.escape(printable(users))
