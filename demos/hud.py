"""The labels and the list of keys that the demos show."""

from collections.abc import Sequence

from framefit.engine import App, Component

PANEL, ACCENT, DARK = "#0d1220d0", "#ffc921", "#0d1220"


def unit(app: App, least: float = 0.8) -> float:
    """The pixels in one step of a layout that was drawn for a window of 864×486. The `least` keeps text legible."""
    return max(least, min(app.size[0] / 864, app.size[1] / 486))


def labels(app: App, texts: Sequence[str], x: float, y: float, *, align: float = 0, chosen: int | None = None) -> None:
    """A row of labels, with the `chosen` one lit. An `align` of 0 starts it at x, and 1 ends it there."""
    step = unit(app)
    size, margin, gap = round(13 * step), round(7 * step), round(3 * step)
    widths = [round(app.draw.text_width(text, size)) + 2 * margin for text in texts]
    x, y = round(x - align * (sum(widths) + gap * (len(texts) - 1))), round(y)
    for index, (text, width) in enumerate(zip(texts, widths, strict=True)):
        app.draw.rect((x, y, width, round(22 * step)), ACCENT if index == chosen else PANEL)
        app.draw.text(text, (x + margin, y + 3 * step), size=size, color=DARK if index == chosen else "white")
        x += width + gap


class Keys(Component):
    """Lists a demo's keys at the bottom right, turns the frame-time graph on, and quits on Escape."""

    hints: Sequence[str] = ()

    def awake(self) -> None:
        self.app.overlay.visible = True

    def update(self) -> None:
        if self.input.was_pressed("escape"):
            self.app.quit()

    def on_render(self) -> None:
        (width, height), step = self.app.size, unit(self.app)
        labels(self.app, [*self.hints, "F3: graph", "Esc: quit"], width - 10 * step, height - 32 * step, align=1)
