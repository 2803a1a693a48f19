"""What a name in a scene file stands for, and keeping a model's input joined to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import moderngl

from framefit.engine.core.component import Component
from framefit.engine.core.samples import SampleSource
from framefit.engine.core.scene import SceneObject
from framefit.engine.core.spelling import suggestion
from framefit.engine.ml.component import MLComponent, driver_of
from framefit.engine.ml.placeholders import InputPlaceholder, link_of
from framefit.engine.rendering.components import Camera
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.inference import InputError


@dataclass(frozen=True)
class ModelOutput:
    """A texture output, by its name, through any number of builds."""

    ml: MLComponent
    name: str

    @property
    def is_ready(self) -> bool:
        return self.ml.output_frame is not None

    @property
    def texture(self) -> moderngl.Texture | None:
        return self.ml.get_output(self.name).texture if driver_of(self.ml).idle else None


class InputLink(Component):
    """Keeps an input on its source's texture, which a model's output does not have until it is built."""

    placeholder: InputPlaceholder
    source: TextureLike

    def update(self) -> None:
        texture = self.source.texture if isinstance(self.source, ModelOutput) else current_texture(self.source)
        link_of(self.placeholder).is_waiting = texture is None
        if texture is not self.placeholder.texture:
            self.placeholder.texture = texture

    start = update


@dataclass(frozen=True)
class Declared:
    """A component of a scene file. It exists before it has its inputs, so that any two can refer to each other."""

    component: Component
    key: str
    values: dict[str, Any]
    where: str

    @property
    def textures(self) -> dict[str, TextureLike]:
        made = self.component
        if isinstance(made, MLComponent):
            outputs = self.values.get("outputs")
            tables = outputs.items() if isinstance(outputs, dict) else ()
            names = [
                name for name, each in tables if isinstance(each, dict) and str(each.get("mode")).lower() == "texture"
            ]
            return {name: ModelOutput(made, name) for name in names}
        if isinstance(made, Camera) and "target" not in self.values:
            return {}
        # A component that shows a texture has a plain attribute of that name. One that makes it has a property.
        return {self.key: made} if isinstance(getattr(type(made), "texture", None), property) else {}  # type: ignore[dict-item]


def find(name: str, kinds: tuple[type, ...], objects: Mapping[str, tuple[SceneObject, Sequence[Declared]]]) -> object:
    """`name` is an object, or `object.Component`, or `object.output`. The object alone does if only one would fit."""
    owner, _, part = name.partition(".")
    if owner not in objects:
        raise InputError(f"there is no object {owner!r}.{suggestion(owner, objects)}")
    thing, declared = objects[owner]
    if not part and SceneObject in kinds:
        return thing
    if moderngl.Texture in kinds:
        found: list[tuple[str, object]] = [pair for each in declared for pair in each.textures.items()]
        wanted = 'texture. A source has one, a Camera with a target, and an output with mode = "texture"'
    else:
        found = [(each.key, each.component) for each in declared if isinstance(each.component, kinds)]
        wanted = " or ".join("source of sound" if kind is SampleSource else kind.__name__ for kind in kinds)
    if not found:
        raise InputError(f"{owner!r} has no {wanted}.")
    fitting = [each for key, each in found if part in ("", key)]
    if len(fitting) != 1:
        names = [f"{owner}.{key}" for key, _ in found]
        raise InputError(
            f"{name!r} {'could be several things' if fitting else 'is not there'}.{suggestion(name, names)}"
        )
    return fitting[0]
