"""What the user says about a data set with `--columns` and `--levels`."""

from dataclasses import dataclass, field

from fer_core.data.labels import fold
from fer_core.errors import UserError, not_one_of

LEVEL_ROLES = ("label", "split", "subject", "sequence")
BOX_ROLES = ("left", "top", "right", "bottom", "x", "y", "width", "height")
COLUMN_ROLES = ("path", *LEVEL_ROLES, "yaw", *BOX_ROLES)


@dataclass(frozen=True)
class Hints:
    columns: dict[str, str] = field(default_factory=dict)  # role to column; an empty name gives the role to none
    ignored: tuple[str, ...] = ()  # columns
    table: str = ""
    sheet: str = ""
    no_tables: bool = False
    levels: tuple[str, ...] = ()

    @classmethod
    def parse(cls, columns: str, levels: str) -> "Hints":
        roles = _levels(levels)
        if fold(columns) == "none":
            return cls(no_tables=True, levels=roles)
        pairs = [_pair(item) for item in columns.split(",") if item.strip()]
        given = [role for role, _ in pairs if role != "ignore"]
        if twice := [role for role in given if given.count(role) > 1]:
            raise UserError(f"--columns gives {twice[0]} twice.")
        named = {role: name for role, name in pairs if role != "ignore"}
        if both := [role for role in LEVEL_ROLES if role in roles and named.get(role)]:
            raise UserError(f"--columns and --levels both give the {both[0]}. Give it in one of them.")
        table, sheet = named.pop("table", ""), named.pop("sheet", "")
        return cls(named, tuple(name for role, name in pairs if role == "ignore"), table, sheet, levels=roles)

    @property
    def about_a_table(self) -> bool:
        return bool(self.columns or self.ignored or self.picks_a_table)

    @property
    def picks_a_table(self) -> bool:
        """Whether the labels are to come from a table, whatever the folders suggest."""
        return bool(self.table or self.sheet or "label" in self.columns)


def _pair(item: str) -> tuple[str, str]:
    role, equals, name = map(fold, item.partition("="))
    if not equals:
        raise UserError(f"--columns looks like path=file,label=mood, or is `none`; it can't hold {item.strip()!r}.")
    if role not in (choices := (*COLUMN_ROLES, "box", "ignore", "table", "sheet")):
        raise not_one_of("A role in --columns", role, choices)
    if role == "box" and name:
        raise UserError("--columns takes a box as four columns, such as x=A,y=B,width=C,height=D. `box=` reads none.")
    if not name and role in ("path", "label", "ignore", "table", "sheet"):
        raise UserError(f"--columns needs a name after {role}=.")
    return role, name


def _levels(text: str) -> tuple[str, ...]:
    roles = tuple(map(fold, text.strip().strip("/").split("/"))) if text.strip() else ()
    if "" in roles or "," in text:
        raise UserError(f"--levels looks like split/subject/label, not {text!r}. Write `ignore` for a level to skip.")
    if twice := [role for role in roles if role != "ignore" and roles.count(role) > 1]:
        raise UserError(f"--levels gives {twice[0]} twice.")
    return roles
