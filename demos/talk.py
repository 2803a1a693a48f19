"""Type to a robot whose words come from a language model, token by token, while the scene holds its frame rate."""

import json
import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from framefit.demos.hud import ACCENT, DARK, PANEL, Keys, labels, unit
from framefit.demos.props import CREAM, RED, TEAL
from framefit.demos.talk_dialogue import AT_ONCE, ROOM, Dialogue
from framefit.demos.talk_files import CACHES, MODEL, TOKENIZER, Preparation, check_setup
from framefit.demos.talk_scene import Robot, build_night
from framefit.engine import App, Budget, Component, InputPlaceholder, MLComponent, ModelState
from framefit.inference import ModelError

PERSONA = "You are Pip, a cheerful robot who keeps a lighthouse by the sea. Answer in one or two short sentences."
LONGEST_TYPED = 120  # In letters.
BUBBLE = (392, 96, 440, 250)  # Its left, top, width and greatest height, in a layout of 864×486.
MUTED, SLATE, TRACK = "#8b94ad", "#565f7d", "#dccfb0"
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")  # The built-in font has no others.


class Talker(Component):
    robot: Robot
    ml: MLComponent
    folder: Path | None = None  # Of a model to use instead of the one from the hub.
    persona: str = PERSONA
    greeting: str = "Hello! Who are you?"  # It is said for the user, to begin with.
    temperature: float = 0.5
    seed: int | None = None

    def awake(self) -> None:
        self.dialogue: Dialogue | None = None
        self.error: str | None = None
        self.typed, self.asked = "", ""
        self._moments: deque[float] = deque(maxlen=12)  # When the latest tokens came.
        self._erase_at = 0.0
        self._wrapped = lru_cache(8)(self._wrap)
        self.ml.on_running_finished = self._receive
        self.ml.on_loading_failed, self.ml.on_running_failed = self._fail_to_load, self._fail
        self._opening: Future[Dialogue] | None = None
        self._preparation = Preparation(None if self.folder is None else Path(self.folder))

    def on_destroy(self) -> None:
        self._preparation.close()

    def update(self) -> None:
        self._build_if_ready()
        self._follow_keys()
        self._feed()
        if self.dialogue is None or self.ml.output_frame is None or self.error:
            self.robot.mood = "asleep"
        elif self.dialogue.is_answering:
            self.robot.mood = "speaking" if self.dialogue.reply else "listening"
        else:
            self.robot.mood = "waiting"

    def _build_if_ready(self) -> None:
        if self.dialogue is not None or self.error is not None or not self._preparation.is_done:
            return
        if self._preparation.error is not None:
            return self._fail(self._preparation.error)
        folder = self._preparation.folder
        if self._opening is None:  # A tokenizer takes a good part of a second to load.
            thread = ThreadPoolExecutor(1)
            self._opening = thread.submit(Dialogue, folder / TOKENIZER, self.persona, self.temperature, self.seed)
            thread.shutdown(wait=False)
        if not self._opening.done():
            return
        try:
            self.dialogue, caches = self._opening.result(), json.loads((folder / CACHES).read_bytes())
        except (ModelError, ValueError) as error:
            return self._fail_to_load(error)
        # Each layer's cache is a state that grows. One plan serves every length, and it never leaves the device.
        self.ml.model = folder / MODEL
        states = [InputPlaceholder(a, state=b, tensor_shape=(ROOM, n), resizable=True) for a, b, n in caches]
        self.ml.build([InputPlaceholder("tokens", tensor_shape=(AT_ONCE,), resizable=True), *states])
        if self.greeting:
            self.say(self.greeting)

    def say(self, line: str) -> None:
        assert self.dialogue is not None
        self.dialogue.hear(line)
        self.asked = line
        self._moments.clear()

    def _feed(self) -> None:
        """A run reads a few of the user's tokens, or one of its own, over as many frames as the budget needs."""
        if self.dialogue is None or self.error or not self.dialogue.unread or self.ml.state is not ModelState.IDLE:
            return
        if self.dialogue.remembered == 0:
            self.ml.reset_state()
        tokens, given = self.dialogue.next_tokens(), self.ml.get_input("tokens")
        given.resize((len(tokens),))
        given.data[...] = tokens
        self.ml.run_immediate(sync=False)

    def _receive(self) -> None:
        assert self.dialogue is not None
        before = self.dialogue.reply
        self.dialogue.receive(self.ml.get_output("scores").data)
        if self.dialogue.reply != before:
            self.robot.syllable()
            self._moments.append(self.time.elapsed)
        self._feed()

    def _fail_to_load(self, error: Exception) -> None:
        self._fail(f"{str(error).rstrip('.')}. If its files are damaged, delete {self._preparation.folder}.")

    def _fail(self, error: object) -> None:
        self.error = str(error)
        logging.getLogger("framefit").error("%s", error)

    def _follow_keys(self) -> None:
        self.typed = (self.typed + "".join(filter(str.isprintable, self.input.text)))[:LONGEST_TYPED]
        is_new = self.input.was_pressed("backspace")
        if is_new or (self.input.is_held("backspace") and self.time.elapsed > self._erase_at):
            self.typed, self._erase_at = self.typed[:-1], self.time.elapsed + (0.4 if is_new else 0.03)
        is_sent = self.input.was_pressed("enter") or self.input.was_pressed("keypad_enter")
        if is_sent and self.typed.strip() and self.dialogue is not None:
            self.say(self.typed.strip())
            self.typed = ""

    def _words(self) -> tuple[str, str, float | None]:
        """What the bubble says, in which colour, and how full its bar is if it has one."""
        dots = "." * (int(3 * self.time.elapsed) % 4)
        if self.error is not None:
            return self.error, RED, None
        if self.dialogue is None:
            text, share = self._preparation.status
            return text + dots * (share is None), SLATE, share
        if self.ml.state is ModelState.LOADING:
            return "Waking up" + dots, SLATE, self.ml.loading_progress
        if self.dialogue.is_answering and not self.dialogue.reply:
            return "Listening" + dots, SLATE, self.dialogue.progress
        return self.dialogue.reply.translate(_PLAIN) or "...", DARK, None

    def _wrap(self, text: str, size: int, width: float) -> list[str]:
        lines, space, used = [""], self.app.draw.text_width(" ", size), 0.0
        # A word too long for a line, as a path may be, is broken.
        for word in (each[at : at + 30] for each in text.split() for at in range(0, len(each), 30)):
            if (used := used + (own := self.app.draw.text_width(word, size) + space)) > width + space:
                lines, used = [*lines, ""], own
            lines[-1] += word + " "
        return lines

    def on_render(self) -> None:
        draw, (width, height), step = self.app.draw, self.app.size, unit(self.app, least=0.3)
        text, color, share = self._words()
        size, margin = min(round((19 if color == DARK else 16) * step), 128), round(16 * step)
        left, top = round(width / 2 + (BUBBLE[0] - 432) * step), round(height / 2 + (BUBBLE[1] - 243) * step)
        wide = round(BUBBLE[2] * step)
        lines = self._wrapped(text, size, wide - 2 * margin)[-int((BUBBLE[3] * step - 2 * margin) / (1.25 * size)) :]
        tall = max(round(84 * step), round(1.25 * size * len(lines) + 2 * margin + 18 * step * (share is not None)))
        tail = [(left - row, top + round(42 * step) + row, row, 1) for row in range(1, margin)]
        tail += [(left - margin + 1, top + round(42 * step) + margin, margin, 1)]
        draw.rects(
            [
                (left + 3, top, wide - 6, tall),
                (left, top + 3, 3, tall - 6),
                (left + wide - 3, top + 3, 3, tall - 6),
                *tail,
            ],
            CREAM,
        )
        draw.text("\n".join(lines), (left + margin, top + margin), size=size, color=color)
        if share is not None:
            for part, shade in ((1, TRACK), (share, TEAL)):
                draw.rect((left + margin, top + tall - margin - 8 * step, (wide - 2 * margin) * part, 8 * step), shade)
        small = min(round(15 * step), 128)
        if self.asked:
            asked = self._wrapped(f"You: {self.asked}", small, wide)
            draw.text("\n".join(asked), (left, top - 1.25 * small * len(asked) - 8 * step), size=small, color=ACCENT)
        self._draw_typing(left, height - round(78 * unit(self.app)), wide, small)
        if len(self._moments) > 2 and (seconds := self._moments[-1] - self._moments[0]):
            rate = f"{(len(self._moments) - 1) / seconds:.0f} tokens a second"
            labels(self.app, [rate], width - 10 * step, 10 * step, align=1)

    def _draw_typing(self, left: int, top: int, wide: int, size: int) -> None:
        draw, shown = self.app.draw, self.typed
        while draw.text_width(shown, size) > wide - 2 * size:
            shown = shown[4:]
        draw.rect((left, top, wide, round(2.3 * size)), PANEL)
        place = left + 0.8 * size, top + 0.5 * size
        draw.text(shown or " Say something", place, size=size, color="white" if shown else MUTED)
        if self.time.elapsed % 1 < 0.6:
            draw.rect((round(place[0] + draw.text_width(shown, size)), round(place[1]), 2, round(1.3 * size)), ACCENT)


def setup(app: App, model: Path | None = None) -> None:
    check_setup(model)
    voice = app.scene.create_object("voice")
    ml = voice.add_component(MLComponent(budget=Budget.auto(min_ms=3), auto_build=False))
    voice.add_component(Talker(robot=build_night(app.scene), ml=ml, folder=model))
    voice.add_component(Keys(hints=["Enter: say it"]))
