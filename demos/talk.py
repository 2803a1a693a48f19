"""Type to a robot whose words come from a language model, token by token, while the scene holds its frame rate."""

import json
import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from framefit.demos.hud import DARK, Keys, labels, unit
from framefit.demos.props import RED
from framefit.demos.talk_dialogue import AT_ONCE, ROOM, Dialogue
from framefit.demos.talk_files import CACHES, MODEL, TOKENIZER, Preparation, check_setup
from framefit.demos.talk_panels import Panels
from framefit.demos.talk_scene import Robot, build_night
from framefit.engine import App, Budget, Component, InputPlaceholder, MLComponent, ModelState
from framefit.inference import ModelError

PERSONA = "You are Pip, a cheerful robot who keeps a lighthouse by the sea. Answer in one or two short sentences."
SLATE = "#565f7d"


class Talker(Component):
    robot: Robot
    panels: Panels
    ml: MLComponent
    folder: Path | None = None  # Of a model to use instead of the one from the hub.
    persona: str = PERSONA
    greeting: str = "Hello! Who are you?"  # It is said for the user, to begin with.
    temperature: float = 0.5
    seed: int | None = None

    def awake(self) -> None:
        self.dialogue: Dialogue | None = None
        self.error: str | None = None
        self._moments: deque[float] = deque(maxlen=12)  # When the latest tokens came.
        self.ml.on_running_finished = self._receive
        self.ml.on_loading_failed, self.ml.on_running_failed = self._fail_to_load, self._fail
        self._opening: Future[Dialogue] | None = None
        self._preparation = Preparation(None if self.folder is None else Path(self.folder))

    def on_destroy(self) -> None:
        self._preparation.close()

    def update(self) -> None:
        self._build_if_ready()
        if self.dialogue is not None and (line := self.panels.take_line()):
            self.say(line)
        self._feed()
        self.panels.text, self.panels.color, self.panels.share = self._words()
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
        self.panels.asked = line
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
        return self.dialogue.reply or "...", DARK, None

    def on_render(self) -> None:
        if len(self._moments) > 2 and (seconds := self._moments[-1] - self._moments[0]):
            rate, step = f"{(len(self._moments) - 1) / seconds:.1f} tokens a second", unit(self.app, least=0.3)
            labels(self.app, [rate], self.app.size[0] - 10 * step, 10 * step, align=1)


def setup(app: App, model: Path | None = None) -> None:
    check_setup(model)
    voice = app.scene.create_object("voice")
    ml = voice.add_component(MLComponent(budget=Budget.auto(min_ms=3), auto_build=False))
    panels = voice.add_component(Panels())
    voice.add_component(Talker(robot=build_night(app.scene), panels=panels, ml=ml, folder=model))
    voice.add_component(Keys(hints=["Enter: say it"]))
