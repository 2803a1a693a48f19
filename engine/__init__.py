"""A frame loop with scene objects and components, which runs models within a budget."""

from typing import TYPE_CHECKING

from framefit.engine.app import App
from framefit.engine.core.clock import Clock
from framefit.engine.core.scene import Scene, SceneObject
from framefit.engine.core.transform import Transform
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.builders import InputBuilder, OutputBuilder, TransformerBuilder
from framefit.engine.ml.component import MLComponent
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.ml.timing import FrameTiming, ModelState
from framefit.engine.ml.transformer import Transformer
from framefit.engine.rendering.canvas import Canvas
from framefit.engine.rendering.components import Camera, Light
from framefit.engine.rendering.effects import PostEffect
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.mesh_renderers import InstanceRenderer, MeshRenderer
from framefit.engine.rendering.picking import Hit
from framefit.engine.rendering.screen import ScreenImage, ScreenText
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.scripting.behavior import Behavior
from framefit.engine.scripting.scene_file import load_scene
from framefit.engine.sources.components import (
    ArraySource,
    PictureSource,
    TextureSource,
    VideoSource,
    WebcamSource,
    source_for,
)
from framefit.engine.sources.sound import AudioSource, MicrophoneSource

if TYPE_CHECKING:
    from framefit.engine.core import component

    class Component(component.Component):
        """A script on a scene object. The core cannot name `App`, so type checkers are told of it here."""

        app: App
else:
    from framefit.engine.core.component import Component

__all__ = [
    "App",
    "ArraySource",
    "AudioSource",
    "Behavior",
    "Budget",
    "Camera",
    "Canvas",
    "Clock",
    "Component",
    "FrameTiming",
    "Hit",
    "InputBuilder",
    "InputPlaceholder",
    "InstanceRenderer",
    "Light",
    "MLComponent",
    "Mesh",
    "MeshRenderer",
    "MicrophoneSource",
    "ModelState",
    "OutputBuilder",
    "OutputMode",
    "OutputPlaceholder",
    "PictureSource",
    "PostEffect",
    "RenderTarget",
    "Scene",
    "SceneObject",
    "ScreenImage",
    "ScreenText",
    "TextureSource",
    "Transform",
    "Transformer",
    "TransformerBuilder",
    "VideoSource",
    "WebcamSource",
    "load_scene",
    "source_for",
]
