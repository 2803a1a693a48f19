"""A pygame window. It uses only what pygame and pygame-ce both have."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

from framefit.engine.input import KEYS, MOUSE_BUTTONS, Input
from framefit.engine.windows.base import GL_VERSIONS, Window, no_window_error
from framefit.inference.gpu.context import wrap_current_context

_KEY_NAMES = {
    getattr(pygame, "K_" + (name if len(name) == 1 else name.upper().replace("ENTER", "RETURN"))): name for name in KEYS
}
_BUTTON_NAMES = dict(enumerate(MOUSE_BUTTONS, start=1))


class PygameWindow(Window):
    def __init__(self, size: tuple[int, int], title: str) -> None:
        try:
            _open(size)
        except pygame.error as error:
            pygame.display.quit()
            raise no_window_error("pygame", error) from error
        pygame.display.set_caption(title)
        self.context = wrap_current_context()
        self.framebuffer = self.context.screen
        self.size = pygame.display.get_window_size()

    def poll(self, events: Input) -> bool:
        closing = False
        for event in pygame.event.get():
            name = None
            if event.type == pygame.QUIT:
                closing = True
            elif event.type in (pygame.KEYDOWN, pygame.KEYUP):
                name = _KEY_NAMES.get(event.key)
            elif event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
                name = _BUTTON_NAMES.get(event.button)
            elif event.type == pygame.MOUSEMOTION:
                events.move_mouse(*event.pos)
            if name is not None:
                (events.press if event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN) else events.release)(name)
        self.size = pygame.display.get_window_size()
        return closing

    def present(self) -> None:
        pygame.display.flip()

    def close(self) -> None:
        self.context.release()
        pygame.display.quit()


def _open(size: tuple[int, int]) -> None:
    pygame.display.init()
    if pygame.display.get_driver() in ("offscreen", "dummy"):
        raise pygame.error("it cannot reach the display")
    pygame.display.gl_set_attribute(pygame.GL_CONTEXT_PROFILE_MASK, pygame.GL_CONTEXT_PROFILE_CORE)
    pygame.display.gl_set_attribute(pygame.GL_CONTEXT_FLAGS, pygame.GL_CONTEXT_FORWARD_COMPATIBLE_FLAG)
    pygame.display.gl_set_attribute(pygame.GL_DEPTH_SIZE, 24)
    for version in GL_VERSIONS:
        pygame.display.gl_set_attribute(pygame.GL_CONTEXT_MAJOR_VERSION, version[0])
        pygame.display.gl_set_attribute(pygame.GL_CONTEXT_MINOR_VERSION, version[1])
        try:
            pygame.display.set_mode(size, pygame.OPENGL | pygame.DOUBLEBUF | pygame.RESIZABLE, vsync=0)
        except pygame.error:
            if version == GL_VERSIONS[-1]:
                raise
        else:
            return
