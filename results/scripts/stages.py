"""The tables of results/msptl.md."""

from functools import partial

from runs import Runs

from fer_core.report.seeds import Repeats
from fer_core.report.table import Table
from fer_core.report.wording import SCHEDULES, points, role_name, span
from fer_core.search.budget import ORDER

SEEDS = [1, 2, 3, 4, 5]
SOURCES = "--source $DATA/posed --source $DATA/muxspace --source-grey muxspace"
PROGRESSIONS = {
    "smiles": f"--data $DATA/genki4k {SOURCES} \\\n  --source $DATA/fer2013 --source-limit fer2013:4000",
    "expressions": f"--data $DATA/fer2013 --classes basic {SOURCES} \\\n  --source-classes basic",
}
PROTOCOL = "--backbone onet --train-limit 240 --folds 2 --robustness none"
# Aly and Abbott's figures, for direct tuning, TL, PTL and MSPTL.
PAPER = {
    "300W": ["", "55.3%", "59.6%", "61.7%"],
    "VT-KFER, frontal": ["", "81.2%", "83.0%", "84.2%"],
    "VT-KFER, non-frontal": ["", "58.4%", "58.5%", "62.3%"],
}


def schedules(progression: str, runs: Runs) -> list[Table]:
    search = "--compare tuned --trials 4 --search random --no-prune"
    folders = runs.folders(f"msptl {PROGRESSIONS[progression]} {PROTOCOL} \\\n  {search}", SEEDS)
    tables = [_schedules("All test images", Repeats(folders), "300W")]
    if progression == "smiles":
        for pose in ("frontal", "non-frontal"):
            tables.append(_schedules(pose.capitalize(), Repeats(folders, [f"pose={pose}"]), f"VT-KFER, {pose}"))
    return tables


def orders(progression: str, runs: Runs) -> list[Table]:
    search = "--compare orders --trials 1 --set schedule=direct,msptl"
    repeats = Repeats(runs.folders(f"msptl {PROGRESSIONS[progression]} {PROTOCOL} \\\n  {search}", SEEDS))
    roles = [role for role in repeats.roles if role.startswith(ORDER)]
    rows = [
        [role_name(role, repeats.header, "orders"), *_accuracy(repeats, role), _lead(repeats, role, "direct")]
        for role in ["direct", *sorted(roles, key=lambda role: -repeats.accuracy(role)[0])]
    ]
    return [Table("", ["Stages before the target", "Mean", "95% interval", "Lead over direct"], rows)]


def _schedules(title: str, repeats: Repeats, papers_set: str) -> Table:
    rows = [
        [name, *_accuracy(repeats, role), _lead(repeats, role, "direct"), _lead(repeats, "msptl", role), published]
        for (role, name), published in zip(SCHEDULES.items(), PAPER[papers_set], strict=True)
    ]
    header = [title, "Mean", "95% interval", "Lead over direct", "MSPTL's lead", f"The paper on {papers_set}"]
    return Table("", header, rows)


def _accuracy(repeats: Repeats, role: str) -> list[str]:
    mean, interval = repeats.accuracy(role)
    return [f"{mean:.1%}", span(interval)]


def _lead(repeats: Repeats, role: str, rival: str) -> str:
    return "" if role == rival else points(repeats.lead(role, rival))


TABLES = {f"{name}-{table.__name__}": partial(table, name) for name in PROGRESSIONS for table in (schedules, orders)}
