"""A frame loop with scene objects and components, which runs models within a budget.

Start with `App`. Its `Scene` holds objects, and each `SceneObject` carries components. Subclass `Component` for your
scripts, and add an `MLComponent` to run a model. A component takes its fields by keyword, as in `Camera(far=100)`.

A colour is a CSS name, "#rrggbb", "#rrggbbaa", or three or four numbers from 0 to 1. A `TextureLike` is a moderngl
texture or anything that has one, such as a source, a canvas, a render target or a model's output.
"""

from typing import TYPE_CHECKING

from framefit.engine.app import App
from framefit.engine.audio.components import Music, SoundEffect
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
from framefit.engine.vision.backgrounds import BackgroundBlur, BackgroundReplace
from framefit.engine.vision.face import Face, HeadPose
from framefit.engine.vision.face_anchor import FaceAnchor
from framefit.engine.vision.face_tracker import FaceTracker
from framefit.engine.vision.fetching import fetch_model
from framefit.engine.vision.person_mask import PersonMask
from framefit.engine.vision.smoothing import OneEuroFilter
from framefit.engine.vision.virtual_camera import VirtualCamera
from framefit.engine.widgets.controls import Button, Slider, Toggle
from framefit.engine.widgets.inspector import Inspector
from framefit.engine.widgets.menu import Menu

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
    "BackgroundBlur",
    "BackgroundReplace",
    "Behavior",
    "Budget",
    "Button",
    "Camera",
    "Canvas",
    "Clock",
    "Component",
    "Face",
    "FaceAnchor",
    "FaceTracker",
    "FrameTiming",
    "HeadPose",
    "Hit",
    "InputBuilder",
    "InputPlaceholder",
    "Inspector",
    "InstanceRenderer",
    "Light",
    "MLComponent",
    "Menu",
    "Mesh",
    "MeshRenderer",
    "MicrophoneSource",
    "ModelState",
    "Music",
    "OneEuroFilter",
    "OutputBuilder",
    "OutputMode",
    "OutputPlaceholder",
    "PersonMask",
    "PictureSource",
    "PostEffect",
    "RenderTarget",
    "Scene",
    "SceneObject",
    "ScreenImage",
    "ScreenText",
    "Slider",
    "SoundEffect",
    "TextureSource",
    "Toggle",
    "Transform",
    "Transformer",
    "TransformerBuilder",
    "VideoSource",
    "VirtualCamera",
    "WebcamSource",
    "fetch_model",
    "load_scene",
    "source_for",
]
