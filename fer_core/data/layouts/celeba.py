"""CelebA: 40 attributes of 1 or -1 for each image, with identities and partitions in tables of their own.

One attribute is the label, and the others are columns. The tables are text with spaces, or in a repack CSV.
"""

from pathlib import Path

from fer_core.data.hints import Hints
from fer_core.data.labels import fold
from fer_core.data.reading import Reading
from fer_core.data.record import Record, Role
from fer_core.data.table import names_image
from fer_core.data.tree import Tree
from fer_core.errors import UserError, not_one_of

NAME = "CelebA"
ATTRIBUTES = r"list_attr_celeba\.(txt|csv)"
PARTITIONS: dict[str, Role] = {"0": "train", "1": "validation", "2": "test"}


def read(tree: Tree, hints: Hints) -> Reading | None:
    if hints.table or not (files := tree.named(ATTRIBUTES)):
        return None
    if not tree.root.is_dir():
        tree = Tree(tree.folder.parent if tree.folder.name == "Anno" else tree.folder)
    if hints.ignored or any(name for role, name in hints.columns.items() if role != "label"):
        raise UserError("For CelebA, --columns takes label=ATTRIBUTE, and subject= or split= to go without those.")
    names, rows = _table(files[0])
    attribute = hints.columns.get("label", "smiling")
    if attribute not in names:
        raise not_one_of("The label of CelebA", attribute, names)
    classes = (
        {"1": "smile", "-1": "non-smile"} if attribute == "smiling" else {"1": attribute, "-1": f"not {attribute}"}
    )
    reading = Reading(NAME, [], tables=tree.named(r"(list_\w+_celeba|list_eval_partition|identity_celeba)\.(txt|csv)"))
    reading.notes.append(
        f"Read {tree.short(files[0])} with the attribute {attribute.title()} as the label; --columns label=NAME takes "
        "another. The other attributes are columns. Boxes and landmarks aren't used."
    )
    people = {} if "subject" in hints.columns else _lookup(tree, reading, "identity_celeba", "subject", rows)
    parts = {} if "split" in hints.columns else _lookup(tree, reading, "list_eval_partition", "split", rows)
    if odd := set(parts.values()) - set(PARTITIONS):
        raise UserError(f"CelebA's partitions are 0, 1 and 2, not {min(odd)!r}.")
    for name, values in rows.items():
        if len(values) != len(names) or not classes.keys() >= set(values):
            raise UserError(f"{files[0]}: {name} should have {len(names)} values of 1 or -1.")
        columns = dict(zip(names, values, strict=True))
        record = Record(_image(tree, name), classes[columns.pop(attribute)], people.get(name, ""), columns=columns)
        record.split = PARTITIONS.get(parts.get(name, ""), "")
        reading.records.append(record)
    used = {record.path for record in reading.records}
    stems = (name.rpartition(".")[0] for name in rows)
    twins = [path for stem in stems for path in map(str, tree.by_stem.get(stem, [])) if path not in used]
    reading.leave_out(tree, twins, "that another folder has too, aligned where possible")
    return reading


def _table(file: Path) -> tuple[list[str], dict[str, list[str]]]:
    """The columns' names, and each image's values."""
    names, rows = [], {}
    shared: dict[str, str] = {}  # eight million cells hold two values
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        for cells in (line.replace(",", " ").replace('"', "").split() for line in lines):
            if cells and names_image(cells[0]):
                rows[cells[0]] = list(map(shared.setdefault, cells[1:], cells[1:]))
            elif cells and not rows:
                names = [fold(cell) for cell in cells if fold(cell) != "image_id"]
    return names, rows


def _lookup(tree: Tree, reading: Reading, stem: str, role: str, images: dict[str, list[str]]) -> dict[str, str]:
    files = tree.named(rf"{stem}\.(txt|csv)")
    if not files:
        reading.notes.append(f"There is no {stem}.txt, so no {role} is known.")
        return {}
    values = {name: cells[0] for name, cells in _table(files[0])[1].items() if cells}
    if missing := images.keys() - values.keys():
        raise UserError(f"{files[0]} has no row for {min(missing)}. To go without it, add --columns {role}=")
    reading.notes.append(f"{tree.short(files[0])} gives the {role}.")
    return values


def _image(tree: Tree, name: str) -> str:
    found = tree.by_stem.get(name.rpartition(".")[0]) or [tree.root / "img_align_celeba" / name]
    return str(min(found, key=lambda path: "align" not in path.parts[-2]))
