"""A card that lays widgets out in a column."""

from itertools import accumulate

from framefit.engine.widgets import look
from framefit.engine.widgets.base import Holder, Widget
from framefit.engine.widgets.look import Box, Painter

_GAP, _TITLE, _TEXT, _LINE, _TEXT_SIZE = 6, 42, 26, 18, 14  # In points. Each line after the first adds `_LINE`.


class Menu(Holder):
    """Shows the widgets of its object in a column, in the order that they were added.

    Its position, width and accent apply to every row. It scrolls if it is too tall for the window.
    """

    title: str = ""
    """The heading at its top."""
    text: str = ""
    """Smaller words under the title. They are broken into lines that fit."""
    width: float = 300

    _first = 0
    _followed: Widget | None = None

    def scroll(self, rows: int) -> None:
        self._first += rows

    def on_render(self) -> None:
        painter = Painter(self, self.accent)
        rows = [each for each in self.scene_object.get_components(Widget) if each.is_active]
        title = _TITLE * bool(self.title)
        room = self.app.size[1] / painter.scale - 4 * look.MARGIN - title + _GAP
        spare = room - _TEXT - max((each.HEIGHT + _GAP for each in rows), default=0)  # One row always has room.
        words = painter.lines(self.text or "", self.width, _TEXT_SIZE, 1 + max(0, int(spare // _LINE)))
        text = _TEXT + _LINE * (len(words) - 1) if words else 0
        shown = self._in_sight(rows, room - text)
        tops = list(accumulate((each.HEIGHT + _GAP for each in shown), initial=look.MARGIN + title + text))
        card = painter.placed(self.position, self.width, tops[-1] - _GAP + look.MARGIN)
        self.mark_drawn(card)

        def line(top: float, height: float) -> Box:
            inner = card.inset(painter.pixels(look.MARGIN))
            return inner._replace(top=card.top + painter.pixels(top), height=painter.pixels(height))

        painter.box(card, look.PANEL, 2 * look.RADIUS)
        painter.text(self.title, line(look.MARGIN - 4, title), look.TEXT, "center", 24)
        for index, said in enumerate(words):
            painter.text(said, line(look.MARGIN - 8 + title + _LINE * index, _TEXT), look.MUTED, "center", _TEXT_SIZE)
        for widget, top in zip(shown, tops, strict=False):
            widget.show(painter, line(top, widget.HEIGHT))
        if len(shown) < len(rows):
            each = (tops[-1] - tops[0] - _GAP) / len(rows)
            bar = line(tops[0] + each * self._first, each * len(shown))
            place = {"left": bar.left + bar.width + painter.pixels(4), "width": painter.pixels(4)}
            painter.box(bar._replace(**place), look.TRACK, 2)

    def _in_sight(self, rows: list[Widget], room: float) -> list[Widget]:
        def fitting(some: list[Widget]) -> int:
            return max(1, sum(bottom <= room for bottom in accumulate(each.HEIGHT + _GAP for each in some)))

        focused = next((each for each in rows if each.has_focus), None)
        if focused is not None and focused is not self._followed:
            index = rows.index(focused)
            self._first = min(max(self._first, index + 1 - fitting(rows[index::-1])), index)
        self._followed, self._first = focused, max(0, min(self._first, len(rows) - fitting(rows[::-1])))
        return rows[self._first :][: fitting(rows[self._first :])]
