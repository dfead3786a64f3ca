"""Makes a picture of a comment, in a style close to GitHub's. Needs Chromium, Noto Sans and an emoji font.

python docs/render_comment.py report.md comment.png
"""

import argparse
import html
import os
import re
import subprocess
import tempfile
from pathlib import Path

from markdown_it import MarkdownIt

WIDTH = 880
STYLE = """
body { margin: 0; padding: 12px; color: #1f2328; background: #fff;
       font: 14px/1.5 "Noto Sans", "Noto Sans CJK JP", sans-serif; overflow-wrap: break-word }
main { border: 1px solid #d1d9e0; border-radius: 6px; overflow: hidden }
header { padding: 8px 16px; color: #59636e; background: #f6f8fa; border-bottom: 1px solid #d1d9e0 }
header b { color: #1f2328 }
header i { padding: 0 6px; font-size: 12px; font-style: normal; border: 1px solid #d1d9e0;
           border-radius: 1em }
article { padding: 16px }
article > :first-child { margin-top: 0 }
article > :last-child { margin-bottom: 0 }
h3, h4 { margin: 24px 0 16px; font-weight: 600; line-height: 1.25 }
h3 { font-size: 1.25em }
p, ul, table, pre, details { margin: 0 0 16px }
ul { padding-left: 2em }
blockquote { margin: 0; padding: 0 1em; color: #59636e; border-left: .25em solid #d1d9e0 }
a { color: #0969da }
code { padding: .2em .4em;
       font: 85% "Liberation Mono", "DejaVu Sans Mono", "Noto Sans CJK JP", monospace;
       background: #818b981f; border-radius: 6px }
h3 code { padding: 0 .2em; font-size: inherit }
pre { padding: 16px; color: #1f2328; overflow: auto;
      line-height: 1.45; background: #f6f8fa; border-radius: 6px }
pre code { padding: 0; background: none }
del, ins { text-decoration: none }
del { color: #82071e; background: #ffebe9 }
ins { color: #116329; background: #dafbe1 }
table { border-collapse: collapse }
td, th { padding: 6px 13px; border: 1px solid #d1d9e0 }
tr:nth-child(2n) { background: #f6f8fa }
"""


def highlight(code: str, language: str, _attributes: str) -> str:
    tags = {"-": "del", "+": "ins"} if language == "diff" else {}
    lines = ((tags.get(line[:1], "span"), html.escape(line)) for line in code.splitlines())
    return "\n".join(f"<{tag}>{line}</{tag}>" for tag, line in lines)


def page(markdown: str) -> str:
    parser = MarkdownIt("commonmark", {"breaks": True, "highlight": highlight}).enable("table")
    return (
        f"<!doctype html><meta charset=utf-8><style>{STYLE}</style>"
        "<main><header><b>github-actions</b> <i>bot</i> commented</header>"
        f"<article>{parser.render(markdown)}</article></main>"
        "<script>document.title = document.body.offsetHeight</script>"
    )


def screenshot(document: str, picture: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "comment.html")
        source.write_text(document, encoding="utf-8")

        def chromium(height: int, action: str) -> str:
            command = ["chromium", "--headless", "--hide-scrollbars", action]
            if os.geteuid() == 0:
                command.append("--no-sandbox")  # Chromium will not start as root without this.
            command += ["--disable-background-networking", f"--user-data-dir={scratch}/profile"]
            command += ["--force-device-scale-factor=2", f"--window-size={WIDTH},{height}", source.as_uri()]
            return subprocess.run(command, check=True, capture_output=True, text=True).stdout

        height = int(re.findall(r"<title>(\d+)</title>", chromium(600, "--dump-dom"))[0])
        chromium(height, f"--screenshot={picture.resolve()}")


def main() -> None:
    arguments = argparse.ArgumentParser(description="Make a picture of a comment.")
    arguments.add_argument("markdown", type=Path)
    arguments.add_argument("picture", type=Path)
    given = arguments.parse_args()
    screenshot(page(given.markdown.read_text(encoding="utf-8")), given.picture)


if __name__ == "__main__":
    main()
