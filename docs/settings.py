"""Prints docs/settings.md from the settings' declarations."""

from typing import get_args

from fer_core.settings.declare import Setting
from fer_core.settings.recipe import PARTS, SECTIONS, SETTINGS
from fer_core.settings.spelling import value_text

SHARED = ", ".join(f"`{name}`" for name, setting in SETTINGS.items() if setting.reaches_sources)
OPENING = """\
# Settings

`--set freeze=conv2` fixes a setting, and `--set lr_scale=1,3` searches it. In a sweep file, a `Recipe` takes one value
for each and a `Space` takes lists. The defaults are those of a bare `Recipe()`; each backbone's starting recipe changes
a few, and `--dry-run` shows what is searched.

A *block* is a named part of the backbone, the *head* is the classifier that a sweep puts on top, and a *view* is one
augmented version of every image. `make docs` writes this page from the code."""
CLOSING = f"""
Source stages take {SHARED} from the trial.
They take the rest, apart from `steps` and `min_steps`, from the starting recipe, so that trials share them.

A ridge head trains on frozen features, and needs either its rows (images x views) or its features to be at most 20,000.
`optimizer=ridge` is another way to write `learner=ridge`, and `epochs` then stands for `penalties`."""


def values_of(name: str, setting: Setting) -> str:
    if choices := PARTS.get(name) or get_args(setting.type):
        return ", ".join(f"`{choice}`" for choice in choices) + (
            ", or [your own](extending.md)" if name in PARTS else ""
        )
    return setting.rule.text if setting.rule else "true, false" if setting.type is bool else "names"


print(OPENING)
for title, section in SECTIONS.items():
    print(f"\n## {title}\n\n| setting | default | values | meaning |\n| --- | --- | --- | --- |")
    for name, setting in section.items():
        print(f"| `{name}` | {value_text(setting.default)} | {values_of(name, setting)} | {setting.help} |")
print(CLOSING)
