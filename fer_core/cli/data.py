"""`fer data`."""

import json
from pathlib import Path
from typing import Any

import click

from fer_core.cli.exits import as_program
from fer_core.driver.options import SELECTING, command_line_options
from fer_core.files import absolute, home


@click.command(params=[*command_line_options(*SELECTING)])
@click.argument("path", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--sheet", type=Path, metavar="FILE", help="Where the contact sheet goes, as JPEG; in FER_HOME by default."
)
@as_program()
def data(path: Path, classes: str, as_json: bool, sheet: Path | None, **how: Any) -> None:
    """Show what a sweep would read from PATH, and draw a contact sheet of the crops."""
    from fer_core.data.dataset import Selection, load
    from fer_core.driver.inputs import split_list
    from fer_core.faces.prepare import map_on_cores
    from fer_core.faces.relatives import find_relatives
    from fer_core.faces.survey import contact_sheet, survey
    from fer_core.files import write_bytes

    dataset = load(Selection(absolute(path), split_list(classes), **how))
    relatives = find_relatives(dataset, how["group_by"], map_on_cores)
    sheet = absolute(sheet or home() / "sheets" / f"{dataset.fingerprint[:12]}.jpg")
    write_bytes(sheet, contact_sheet(dataset, relatives.faces))
    facts = survey(dataset, relatives) | {"sheet": str(sheet)}
    click.echo(json.dumps(facts, indent=1) if as_json else _as_text(facts).encode(errors="replace"))


def _as_text(facts: dict[str, Any]) -> str:
    def counts(values: dict[str, int]) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in values.items()) or "none given"

    def listed(lines: list[str], most: int | None = 10) -> str:
        rest = ["... --json lists them all"] if len(lines) > len(lines[:most]) else []
        return "".join(f"\n  {line}" for line in lines[:most] + rest)

    copies = f"{facts['duplicates']:,} sets of copies, {facts['identical_files']:,} of them with identical files"
    rows = {
        "Layout": facts["layout"] + listed(facts["notes"], None),
        "Images": f"{facts['images']:,}",
        "Classes": counts(facts["classes"]),
        "Subjects": f"{facts['subjects']:,}" if facts["subjects"] else "not known",
        "Splits": counts(facts["splits"]),
        "Poses": counts(facts["poses"]),
        "Faces": counts(facts["faces"]),
        "Groups": f"{facts['groups']:,}" + listed(facts["group_notes"], None),
        "Duplicates": copies,
        "Conflicts": f"{facts['label_conflicts']:,} sets of copies disagree on the label"
        + listed([" = ".join(paths) for paths in facts["conflicting_files"]], 3),
        "No face": f"{facts['no_face']:,}" + listed(facts["no_face_files"]),
        "Unreadable": f"{facts['unreadable']:,}"
        + listed([f"{path}: {cause}" for path, cause in facts["unreadable_files"].items()], None),
        "Sheet": facts["sheet"],
    }
    return "\n".join(f"{name + ':':12}{text}" for name, text in rows.items())
