"""Objects inside objects: enabling, finding, moving and destroying them."""

import weakref

import numpy as np
import pytest
from pyglm import glm

from framefit.engine import Budget, Camera, Component, FrameTiming, Light, Mesh, MeshRenderer
from framefit.inference import InputError, StateError
from support import built, chain


class Logger(Component):
    def awake(self):
        self.log = []

    def on_enable(self):
        self.log.append("on")

    def update(self):
        self.log.append("update")

    def on_disable(self):
        self.log.append("off")


@pytest.fixture
def robot(app):
    body = app.scene.create_object("robot", position=(1, 0, 0))
    arm = app.scene.create_object("arm", parent=body, position=(0, 2, 0), tag="limb")
    return body, arm, app.scene.create_object("hand", parent=arm, position=(0, 0, -1), tag="limb")


def close(vector):
    return pytest.approx(tuple(vector), abs=1e-5)


def test_a_disabled_parent_stops_everything_below_it(app, robot):
    body, arm, hand = robot
    script = hand.add_component(Logger())
    body.enabled = False
    app.step()
    assert (script.enabled, script.is_active, hand.enabled, hand.is_active) == (True, False, True, False)
    arm.enabled = False
    body.enabled = True
    app.step()
    hand.parent = body
    app.step()
    assert script.log == ["on", "off", "on", "update"]


def test_a_disabled_parent_hides_a_mesh_and_pauses_a_model(app, robot):
    body, _, hand = robot
    app.scene.create_object(position=(1, 2, 3)).add_component(Camera())
    hand.add_component(MeshRenderer(mesh=Mesh.cube()))
    ml = built(app, chain(2), budget=Budget(layers=1))
    ml.scene_object.parent = hand
    ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.NONE)
    body.enabled = False
    app.run(5)
    assert not app.capture_frame().any() and ml.output_frame is None
    body.enabled = True
    app.run(5)
    assert app.capture_frame().any() and ml.output_frame is not None


def test_finding(app, robot):
    body, arm, hand = robot
    other = app.scene.create_object("hand")
    lights = [each.add_component(Light()) for each in (hand, body, other)]
    scene = app.scene
    assert (scene.find_object("hand"), scene.find_object("robot/arm/hand"), scene.find_object("robot/hand")) == (
        hand,
        hand,
        None,
    )
    assert (scene.find_objects("hand"), scene.find_objects(tag="limb")) == ([hand, other], [arm, hand])
    assert (body.find_child("arm/hand"), body.find_child("hand"), body.children) == (hand, None, [arm])
    assert body.get_components_in_children(Light) == [lights[1], lights[0]]
    assert (arm.get_component_in_children(Light), arm.get_component_in_parent(Light)) == (lights[0], lights[1])
    assert (arm.get_component(Light), scene.find_component(Light), scene.find_component(Camera)) == (
        None,
        lights[0],
        None,
    )
    with pytest.raises(InputError, match="by their class"):
        arm.get_component("Light")


def test_a_new_parent_keeps_the_place_in_the_world_unless_told_not_to(app, robot):
    body, _, hand = robot
    body.transform.set_rotation(10, 50, -20)
    body.transform.scale = 2
    hand.transform.scale = (1, -3, 2)
    holder = app.scene.create_object(position=(5, 5, 5))
    holder.transform.set_rotation(70, 0, 30)
    holder.transform.scale = 0.5
    before = np.array(hand.transform.matrix)
    for parent in (holder, None, body):
        hand.parent = parent
        np.testing.assert_allclose(hand.transform.matrix, before, atol=1e-4)
    local = tuple(hand.transform.position)
    hand.set_parent(holder, keep_world=False)
    assert (tuple(hand.transform.position), holder.children) == (local, [hand])


def test_a_refused_parent_changes_nothing(app, robot):
    body, arm, hand = robot
    flat, gone = app.scene.create_object(), app.scene.create_object()
    flat.transform.scale = 0
    gone.destroy()
    app.step()
    for parent, message in (hand, "inside it"), (arm, "inside it"), ("robot", "same scene"), (flat, "scale is 0"):
        with pytest.raises(InputError, match=message):
            arm.parent = parent
    with pytest.raises(StateError, match="destroyed"):
        arm.parent = gone
    assert (arm.parent, tuple(hand.transform.world_position)) == (body, (1, 2, -1))


def test_moving_and_turning_in_each_space(robot):
    body, arm, _ = (each.transform for each in robot)
    body.set_rotation(y=90)
    arm.set_rotation(x=90)
    assert (tuple(arm.forward), tuple(arm.right), tuple(arm.up)) == (
        close((0, 1, 0)),
        close((0, 0, -1)),
        close((1, 0, 0)),
    )
    for space, expected in ("self", (1, 3, 0)), ("parent", (0, 3, 0)), ("world", (0, 3, -1)):
        arm.translate(z=-1, space=space)
        assert tuple(arm.world_position) == close(expected)
    for space, expected in ("self", (0, 0, 1)), ("parent", (0, 1, 0)), ("world", (0, 1, 0)):
        arm.set_rotation(x=90)
        arm.rotate(y=90, space=space)
        assert tuple(arm.forward) == close(expected)
    assert tuple(arm.inverse_transform_point(arm.transform_point((1, 2, 3)))) == close((1, 2, 3))
    arm.look_at((7, 3, -1))
    assert tuple(arm.forward) == close((1, 0, 0))
    arm.rotate_around((1, 0, -1), (0, 1, 0), 180)
    assert (tuple(arm.world_position), tuple(arm.forward)) == (close((2, 3, -1)), close((-1, 0, 0)))


def test_small_turns_add_up_and_keep_the_size(robot):
    body = robot[0].transform
    body.rotate(10, 20, 30)
    assert tuple(body.euler_angles) == pytest.approx((10, 20, 30), abs=1e-3)
    for _ in range(3600):
        body.rotate(y=0.1)
    assert tuple(body.euler_angles) == pytest.approx((10, 20, 30), abs=0.02)
    assert glm.determinant(body.matrix) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("name", "value"), [("position", (1, 2)), ("scale", "big"), ("rotation", (0, 90, 0))])
def test_a_wrong_transform_is_refused(robot, name, value):
    with pytest.raises(InputError):
        setattr(robot[0].transform, name, value)


def test_one_vector_stands_for_three_numbers_and_a_kept_position_stays(app):
    place = app.scene.create_object().transform
    home = place.position
    place.set_rotation((0, 45, 0))
    place.rotate(glm.vec3(0, 45, 0))
    place.translate((0, 0, -1))
    place.translate(place.forward * 2, space="parent")
    assert (tuple(place.position), tuple(home)) == (close((-3, 0, 0)), (0, 0, 0))
    with pytest.raises(InputError, match="three numbers"):
        place.translate((1, 0, 0), 2)


def test_assigning_one_of_unitys_names_is_not_ignored(app):
    thing = app.scene.create_object()
    for owner, name in (thing, "position"), (thing, "active"), (thing.transform, "local_position"):
        with pytest.raises(AttributeError, match=name):
            setattr(owner, name, 0)
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        app.time.time_scale = 0


def test_destroying_later_takes_the_children_that_it_has_by_then(app, clock, robot):
    body, arm, hand = robot
    script = arm.add_component(Logger())
    app.step()
    body.destroy(delay=0.2)
    hand.parent = None
    for expected in (False, True):
        clock.seconds += 0.1
        app.step()
        assert (body.is_destroyed, arm.is_destroyed, script.is_destroyed) == (expected,) * 3
    assert app.scene.find_objects() == [hand]


def test_the_earliest_delay_counts_and_a_delay_keeps_nothing_alive(app, clock):
    app.step()
    bullet = app.scene.create_object()
    for delay in 3600, 0.1, 7200:
        bullet.destroy(delay)
    clock.seconds += 0.1
    app.step()
    assert bullet.is_destroyed
    bullet.destroy(60)
    bullet = weakref.ref(bullet)
    assert bullet() is None


def test_closing_destroys_everything_even_if_one_script_raises(app):
    class Spiteful(Component):
        def on_destroy(self):
            self.app.scene.create_object("last word")
            raise ValueError("no")

    app.scene.create_object().add_component(Spiteful())
    script = app.scene.create_object().add_component(Logger())
    with pytest.raises(ValueError, match="no"):
        app.close()
    assert (script.log, app.scene.find_objects()) == (["on", "off"], [])
