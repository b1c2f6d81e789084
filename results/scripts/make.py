#!/usr/bin/env python3
"""Run the sweeps behind some of the tables in results/, and write the tables into their pages. It resumes."""

import argparse
import re
from pathlib import Path

import expressions
import smile
import stages
from runs import RESULTS, Runs

from fer_core.files import absolute, write_bytes

TABLES = smile.TABLES | stages.TABLES | expressions.TABLES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=absolute, help="a folder that holds genki4k, fer2013, posed and muxspace")
    parser.add_argument("names", nargs="+", choices=TABLES)
    options = parser.parse_args()
    for name in options.names:
        runs = Runs(options.data)
        text = "\n".join(table.markdown() for table in TABLES[name](runs))
        commands = "\n".join(runs.commands)
        summary = f"<summary><code>results/scripts/make.py $DATA {name}</code> runs these sweeps</summary>"
        print(replace_block(name, f"{text}\n<details>{summary}\n\n```sh\n{commands}\n```\n\n</details>\n"))


def replace_block(name: str, text: str) -> Path:
    """Put `text` between the comments `<!-- NAME -->` and `<!-- end -->`, on the page that has them."""
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    (page,) = (page for page in RESULTS.glob("*.md") if block.search(page.read_text("utf-8")))
    write_bytes(page, block.sub(lambda _: text, page.read_text("utf-8"), 1).encode())
    return page


if __name__ == "__main__":
    main()
