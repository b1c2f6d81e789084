"""What the records share."""

from typing import Annotated, Any

import pydantic

from fer_core.settings.recipe import Recipe
from fer_core.settings.spelling import with_learner


class Record(pydantic.BaseModel):
    """A field that an earlier format lacks has a default. Fields that this release doesn't know are passed over."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    def plain(self) -> dict[str, Any]:
        return self.model_dump()


def _recipe(stored: Any) -> Recipe:
    if isinstance(stored, Recipe):
        return stored
    if not isinstance(stored, dict):
        raise ValueError("a recipe is a dictionary")
    if stored.get("optimizer") == "ridge":  # formats 1 and 2
        stored = {name: value for name, (value,) in with_learner({n: [v] for n, v in stored.items()}, []).items()}
    return Recipe().but(**stored)


StoredRecipe = Annotated[Recipe, pydantic.PlainValidator(_recipe), pydantic.PlainSerializer(lambda r: dict(r.values))]
