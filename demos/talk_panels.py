"""The talk demo's speech bubble, and the line that the user types in."""

from functools import lru_cache

from framefit.demos.hud import ACCENT, DARK, PANEL, unit
from framefit.demos.props import CREAM, TEAL
from framefit.engine import Component

LONGEST_TYPED = 120  # In letters.
BUBBLE = (392, 96, 440, 250)  # Its left, top, width and greatest height, in a layout of 864×486.
MUTED, TRACK = "#8b94ad", "#dccfb0"


class Panels(Component):
    def awake(self) -> None:
        self.text, self.color = "", DARK  # What the bubble says. In any other colour it is a notice, and smaller.
        self.share: float | None = None  # How full the bubble's bar is, if it has one.
        self.typed, self.asked = "", ""
        self._erase_at = 0.0
        self._wrapped = lru_cache(8)(self._wrap)

    def update(self) -> None:
        self.typed = (self.typed + "".join(filter(str.isprintable, self.input.text)))[:LONGEST_TYPED]
        is_new = self.input.was_pressed("backspace")
        if is_new or (self.input.is_held("backspace") and self.time.elapsed > self._erase_at):
            self.typed, self._erase_at = self.typed[:-1], self.time.elapsed + (0.4 if is_new else 0.03)

    def take_line(self) -> str:
        """What was typed, if Enter went down in this frame."""
        if not (self.input.was_pressed("enter") or self.input.was_pressed("keypad_enter")):
            return ""
        line, self.typed = self.typed.strip(), ""
        return line

    def on_render(self) -> None:
        (width, height), step = self.app.size, unit(self.app, least=0.3)
        left, top = round(width / 2 + (BUBBLE[0] - 432) * step), round(height / 2 + (BUBBLE[1] - 243) * step)
        wide, small = round(BUBBLE[2] * step), min(round(15 * step), 128)
        self._draw_bubble(left, top, wide, step)
        if self.asked:
            asked = self._wrapped(f"You: {self.asked}", small, wide)
            place = left, top - 1.25 * small * len(asked) - 8 * step
            self.app.draw.text("\n".join(asked), place, size=small, color=ACCENT)
        self._draw_typing(left, height - round(78 * unit(self.app)), wide, small)

    def _draw_bubble(self, left: int, top: int, wide: int, step: float) -> None:
        draw, share = self.app.draw, self.share
        size, margin = min(round((19 if self.color == DARK else 16) * step), 128), round(16 * step)
        most = int((BUBBLE[3] * step - 2 * margin) / (1.25 * size))
        lines = self._wrapped(self.text, size, wide - 2 * margin)[-most:]
        tall = max(round(84 * step), round(1.25 * size * len(lines) + 2 * margin + 18 * step * (share is not None)))
        draw.rect((left, top, wide, tall), CREAM, radius=6)
        draw.rects([(left - row, top + round(42 * step) + row, row, 1) for row in range(1, margin)], CREAM)  # Its tail.
        draw.text("\n".join(lines), (left + margin, top + margin), size=size, color=self.color)
        if share is not None:
            for part, shade in ((1, TRACK), (share, TEAL)):
                draw.rect((left + margin, top + tall - margin - 8 * step, (wide - 2 * margin) * part, 8 * step), shade)

    def _draw_typing(self, left: int, top: int, wide: int, size: int) -> None:
        draw, shown = self.app.draw, self.typed
        while draw.text_width(shown, size) > wide - 2 * size:
            shown = shown[4:]
        draw.rect((left, top, wide, round(2.3 * size)), PANEL)
        place = left + 0.8 * size, top + 0.5 * size
        draw.text(shown or " Say something", place, size=size, color="white" if shown else MUTED)
        if self.time.elapsed % 1 < 0.6:
            draw.rect((round(place[0] + draw.text_width(shown, size)), round(place[1]), 2, round(1.3 * size)), ACCENT)

    def _wrap(self, text: str, size: int, width: float) -> list[str]:
        lines, space, used = [""], self.app.draw.text_width(" ", size), 0.0
        # A word too long for a line, as a path may be, is broken.
        for word in (each[at : at + 30] for each in text.split() for at in range(0, len(each), 30)):
            if (used := used + (own := self.app.draw.text_width(word, size) + space)) > width + space:
                lines, used = [*lines, ""], own
            lines[-1] += word + " "
        return lines
