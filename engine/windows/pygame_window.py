"""A pygame window. It uses only what pygame and pygame-ce both have."""

import itertools
import os
import warnings

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")  # As in GLFW, the click that gives focus counts.
import pygame

from framefit.engine.core.input import KEYS, MOUSE_BUTTONS, Input
from framefit.engine.windows.base import GL_VERSIONS, Window, no_window_error, warn_of_no_vsync
from framefit.engine.windows.gamepads import Gamepads
from framefit.engine.windows.reports import Reports
from framefit.inference.embedding import wrap_current_context


def _scancode(name: str) -> int:
    side, _, key = name.partition("_")
    if side == "keypad":
        word = f"kp_{key}"
    elif key in ("shift", "control", "alt", "super"):
        word = side[0] + {"control": "ctrl", "super": "gui"}.get(key, key)
    else:
        word = "return" if name == "enter" else side + key
    return int(getattr(pygame, f"KSCAN_{word.upper()}"))


_KEY_NAMES = {_scancode(name): name for name in KEYS}
_CONTEXT_RESET_NOTIFICATION = 25  # SDL's number for an attribute that pygame does not name.
_BUTTON_NAMES = dict(enumerate(MOUSE_BUTTONS, start=1))


class PygameWindow(Window):
    def __init__(self, size: tuple[int, int], title: str, vsync: bool) -> None:
        self.vsync = vsync
        try:
            self._open(size)
        except pygame.error as error:
            pygame.display.quit()
            raise no_window_error("pygame", error) from error
        pygame.display.set_caption(title)
        self.context = wrap_current_context()
        self.framebuffer = self.context.screen
        self._windowed_size = self.size
        self.refresh_rate = getattr(pygame.display, "get_current_refresh_rate", float)()  # Only pygame-ce knows it.
        self._gamepads, self._reports = Gamepads(), Reports()

    def poll(self, events: Input) -> bool:
        closing, reports = False, self._reports
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                closing = True
            elif event.type in (pygame.KEYDOWN, pygame.KEYUP):
                reports.add_button(_key_name(event), event.type == pygame.KEYDOWN)
            elif event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
                reports.add_button(_BUTTON_NAMES.get(event.button), event.type == pygame.MOUSEBUTTONDOWN)
            elif event.type == pygame.MOUSEMOTION:
                reports.add(Input.move_mouse, *event.pos)
            elif event.type == pygame.MOUSEWHEEL:
                reports.add(Input.scroll, getattr(event, "precise_x", event.x), getattr(event, "precise_y", event.y))
            elif event.type == pygame.TEXTINPUT:
                reports.add(Input.type_text, event.text)
            elif event.type == pygame.DROPFILE:
                reports.add(Input.drop_file, event.file)
        reports.deliver(events)
        self._gamepads.poll(events)
        self.size = pygame.display.get_window_size()
        return closing

    def resize(self, size: tuple[int, int]) -> None:
        self._set_mode(size, pygame.RESIZABLE)

    def set_fullscreen(self, fullscreen: bool) -> None:
        if fullscreen:
            self._windowed_size = self.size
            self._set_mode((0, 0), pygame.FULLSCREEN)
        else:
            for _ in range(2):  # The first only leaves full screen, and SDL gives the window the screen's size.
                self.resize(self._windowed_size)
        self.is_fullscreen = fullscreen

    def set_title(self, title: str) -> None:
        pygame.display.set_caption(title)

    def present(self) -> None:
        pygame.display.flip()

    def close(self) -> None:
        self._gamepads.close()
        self.context.release()
        pygame.display.quit()

    def _open(self, size: tuple[int, int]) -> None:
        pygame.display.init()
        if pygame.display.get_driver() in ("offscreen", "dummy"):
            raise pygame.error("it cannot reach the display")
        pygame.display.gl_set_attribute(pygame.GL_CONTEXT_PROFILE_MASK, pygame.GL_CONTEXT_PROFILE_CORE)
        pygame.display.gl_set_attribute(pygame.GL_CONTEXT_FLAGS, pygame.GL_CONTEXT_FORWARD_COMPATIBLE_FLAG)
        pygame.display.gl_set_attribute(pygame.GL_DEPTH_SIZE, 24)
        wants_vsync, failure = self.vsync, pygame.error()
        # A driver reports a reset only to a context that asks for that. Not every driver can.
        for version, hears_of_resets in itertools.product(GL_VERSIONS, (1, 0)):
            pygame.display.gl_set_attribute(_CONTEXT_RESET_NOTIFICATION, hears_of_resets)
            pygame.display.gl_set_attribute(pygame.GL_CONTEXT_MAJOR_VERSION, version[0])
            pygame.display.gl_set_attribute(pygame.GL_CONTEXT_MINOR_VERSION, version[1])
            for self.vsync in dict.fromkeys((wants_vsync, False)):
                try:
                    self.resize(size)
                except (pygame.error, Warning) as error:
                    failure = pygame.error(error)
                else:
                    if self.vsync != wants_vsync:
                        warn_of_no_vsync(failure)
                    return
        raise failure

    def _set_mode(self, size: tuple[int, int], flags: int) -> None:
        """pygame keeps the GL context from one mode to the next."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Requested window was forcibly resized")
            warnings.filterwarnings("error", ".*vsync")  # Where pygame-ce raises, pygame only warns.
            pygame.display.set_mode(size, pygame.OPENGL | pygame.DOUBLEBUF | flags, vsync=int(self.vsync))
        self.size = pygame.display.get_window_size()


def _key_name(event: pygame.event.Event) -> str | None:
    if hasattr(event, "scancode"):
        return _KEY_NAMES.get(event.scancode)
    name = pygame.key.name(event.key)  # A program posted this event itself.
    return name if name in KEYS else None
