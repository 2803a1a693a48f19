"""Joining a model's inputs and outputs to `engine.following`: what is marked, moved and shown, and when."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from framefit.engine.core.clock import Time
from framefit.engine.following.compiling import warm_up
from framefit.engine.following.marks import Mark
from framefit.engine.following.passes import Drawing
from framefit.engine.following.source import Source, Sources
from framefit.engine.following.warping import Overlap, Result, Warp
from framefit.engine.ml.followed_input import FollowedInput, Timing
from framefit.engine.ml.inputs import InputPort
from framefit.engine.ml.outputs import OutputPort, TexturePort
from framefit.engine.ml.placeholders import Link, link_of, name_of
from framefit.engine.ml.transformer import InverseTransformer
from framefit.engine.rendering.textures import new_texture
from framefit.inference import InputError
from framefit.inference.embedding import STRETCHED, Command, CompileAhead, Gpu, Steps, Work, idle_until

_FLIP = np.array([[1.0, 0, 0], [0, -1, 1], [0, 0, 1]])
_STAND_IN = (400, 300)
_FRAMES_TO_BE_TOLD = 2  # A camera may have drawn already in this frame, and may come late in the next.


class Following:
    """All the following of one built model. With nothing to follow, it holds nothing and submits nothing."""

    def __init__(
        self, gpu: Gpu, time: Time, inputs: Sequence[InputPort], outputs: Sequence[OutputPort], timing: Timing
    ) -> None:
        self._gpu, self._time = gpu, time
        self._inputs = {port: FollowedInput(port.placeholder, gpu, timing) for port in inputs}
        self._outputs = [port for port in outputs if isinstance(port, TexturePort)]
        self._warps: dict[TexturePort, tuple[Warp, FollowedInput]] = {}
        self._coming: dict[TexturePort, tuple[Result, InputPort]] = {}
        self._rehearsed: set[object] = set()
        self._has_run = self.is_on = False

    def attach(self) -> None:
        for port, followed in self._inputs.items():
            link_of(port.placeholder).followed = followed
        for link in self._links():
            link.on_wish = partial(self._gpu.service(Sources).wishes.setdefault, self._connect)

    @property
    def is_cold(self) -> bool:
        """Whether something has begun to follow that has yet to be warmed up."""
        with suppress(InputError):  # The next run reports it.
            return any(not self._needs(port) <= self._rehearsed for port in self._wanted())
        return False

    def warm_up(self) -> Steps[None]:
        """Have helpers compile what following will need, and then load it, one shader to a step."""
        for port in self._wanted():
            if (needs := self._needs(port)) <= self._rehearsed:
                continue
            # From now on a camera tells the source what it draws.
            source = self._inputs[port].connect() or Source(self._gpu, new_texture(self._gpu, _STAND_IN, "A picture"))
            warps = {output: self._warp(output, self._inputs[port]) for output in self._outputs if output in needs}
            told_by = self._time.frame + _FRAMES_TO_BE_TOLD
            yield from warm_up(self._gpu, partial(_rehearsal, source.rehearsal, source, port, warps))
            yield from self._until_frame(told_by)
            if poses := source.unusual_poses():
                marks = partial(source.rehearsal_of, poses)
                yield from warm_up(self._gpu, partial(_rehearsal, marks, source, port, warps))
            source.make_room()
            for warp in warps.values():
                warp.make_room()
                yield 1
            self._rehearsed |= needs

    def begin(self) -> Iterator[Command]:
        """Mark the pictures that a run has just captured. None of these commands can wait."""
        self.drop_run()
        self._has_run, wanted = True, self._wanted()
        self.is_on |= bool(wanted)
        for port in wanted:
            self._rehearsed |= self._needs(port)  # A run that cannot wait for helpers compiles for itself.
            yield from self._inputs[port].begin()
            if running := self._inputs[port].running:
                running[1].moves_pictures = False
        for output in self._outputs:
            if output.placeholder.follow and (followed := self._inputs[port := self._input_of(output)]).running:
                self._coming[output] = Result(*followed.running, _overlap(output, port), self._time.frame), port
                output.is_followed = followed.running[1].moves_pictures = True

    def survey(self) -> Iterator[Command]:
        """Find what lies under the places of the marked pictures. It comes before the model, at the budget's pace."""
        for port, followed in self._inputs.items():
            if port.placeholder.follow and followed.running:
                yield from _paced(followed.running[1].watch_points())

    def receive(self) -> Iterator[Command]:
        """These commands come at the end of a run, at its budget's pace."""
        for output, (result, port) in self._coming.items():
            followed = self._inputs[port]
            result.overlap = _overlap(output, port)  # Only now is the size known of a result that can change it.
            yield from _paced(self._warp(output, followed).receive(result, output.hidden, self._time.frame))

    def publish(self) -> None:
        if self._has_run:
            for output in self._outputs:
                if output in self._coming:
                    self._warps[output][0].publish(self._coming[output][0], self._time.frame)
                else:
                    self._warps.pop(output, None)
            for followed in self._inputs.values():
                followed.current = followed.running
            self._has_run = False

    def drop_run(self) -> None:
        self._has_run, self._coming = False, {}
        for followed in self._inputs.values():
            followed.running = None
        for output in self._outputs:
            output.is_followed = False

    def update(self) -> Iterator[Command]:
        """Bring everything to this frame's pictures."""
        wanted = self._wanted()
        for output, (warp, _) in self._warps.items():
            if not output.placeholder.follow:
                warp.hold()
        for port, followed in self._inputs.items():
            if port not in wanted:
                followed.drop()
            elif (source := followed.connect()) is not None and (followed.running or followed.current):
                if followed.current is not None and port.placeholder.follow:
                    yield from followed.current[1].watch_points()
                yield from source.look()
        for warp, followed in list(self._warps.values()):
            if followed.source is not None and followed.source.changes:
                yield from warp.update(followed.source, self._time.frame)
        self.is_on = bool(wanted or self._coming)

    def free(self) -> None:
        self.drop_run()
        self._warps.clear()
        for port, followed in self._inputs.items():
            followed.drop()
            if link_of(port.placeholder).followed is followed:
                link_of(port.placeholder).followed = None
        for link in self._links():
            link.on_wish = bool
        self._gpu.service(Sources).wishes.pop(self._connect, None)

    def _until_frame(self, frame: int) -> Steps[None]:
        """With no helpers, nothing is gained by waiting."""
        ahead = self._gpu.service(CompileAhead)
        return idle_until(lambda: self._time.frame >= frame or not ahead.is_on)

    def _links(self) -> list[Link]:
        """Those of the placeholders that show this build."""
        ports: list[InputPort | OutputPort] = [*self._inputs, *self._outputs]
        return [link for port in ports if (link := link_of(port.placeholder)).port is port]

    def _connect(self) -> None:
        with suppress(InputError):  # The next run reports it.
            for port in self._wanted():
                self._inputs[port].connect()
                self.is_on = True

    def _warp(self, output: TexturePort, followed: FollowedInput) -> Warp:
        if output not in self._warps or self._warps[output][1] is not followed:
            self._warps[output] = Warp(self._gpu, output.shown, output.is_mask), followed
        return self._warps[output][0]

    def _needs(self, port: InputPort) -> set[object]:
        """The input itself stands for its points and boxes."""
        outputs = {each for each in self._outputs if each.placeholder.follow and self._input_of(each) is port}
        return {port, *outputs} if port.placeholder.follow else {*outputs}

    def _wanted(self) -> list[InputPort]:
        by_outputs = [self._input_of(output) for output in self._outputs if output.placeholder.follow]
        return [port for port in self._inputs if port.placeholder.follow or port in by_outputs]

    def _input_of(self, output: TexturePort) -> InputPort:
        follow, transformer, name = (
            output.placeholder.follow,
            output.placeholder.transformer,
            name_of(output.placeholder),
        )
        ports = list(self._inputs)
        names = ", ".join(repr(name_of(port.placeholder)) for port in ports) or "none"
        if isinstance(follow, str):
            if found := [port for port in ports if follow == name_of(port.placeholder)]:
                return found[0]
            raise InputError(f"The output {name!r} follows {follow!r}, which is not an input. The model's are {names}.")
        if isinstance(transformer, InverseTransformer):
            ports = [port for port in ports if port.placeholder.transformer is transformer.undoes]
        if len(ports) > 1:
            textured = [port for port in ports if port.placeholder.texture is not None]
            ports = textured or [port for port in ports if port.has_data and port.data.ndim in (3, 4)]
        if len(ports) != 1:
            raise InputError(
                f"The output {name!r} must name the input to follow, as follow='name'. The model's are {names}."
            )
        return ports[0]


def _paced(commands: Iterator[Command]) -> Iterator[Command]:
    return (replace(each, urgent=False) if isinstance(each, Work) else each for each in commands)


def _rehearsal(
    make_marks: Callable[[bool], Drawing[list[Mark]]],
    source: Source,
    port: InputPort,
    warps: Mapping[TexturePort, Warp],
) -> Iterator[Command]:
    marks = yield from make_marks(port.placeholder.follow)
    for output, warp in warps.items():
        overlaps = [overlap := _overlap(output, port)]
        if not overlap.is_framed and (port.placeholder.transformer or output.placeholder.transformer):
            overlaps.append(replace(overlap, to_source=_FLIP))  # What it will make of a picture is not known yet.
        for mark, each in product(marks, overlaps):
            yield from warp.rehearse(Result(source, mark, each, 0))


def _overlap(output: TexturePort, source: InputPort) -> Overlap:
    """A model's output is taken to show the same view as its input."""
    shown, seen = output.placement, source.framing.placement() if source.framing else STRETCHED
    from_output, to_input = (
        _FLIP if port.placeholder.origin == "bottom_left" else np.eye(3) for port in (output, source)
    )
    to_model = shown.to_source @ from_output
    to_window = seen.to_window @ to_model if source.framing else shown.to_window @ from_output
    is_laid_back = isinstance(output.placeholder.transformer, InverseTransformer)
    return Overlap(
        to_input @ seen.to_source @ to_model, to_window, is_laid_back, output.placeholder.filter == "nearest"
    )
